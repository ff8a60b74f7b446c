"""How an epoch moves a wealth, for each kind of reward."""
