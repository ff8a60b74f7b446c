"""A covariate, which moves the centres of the bets pull by pull."""
