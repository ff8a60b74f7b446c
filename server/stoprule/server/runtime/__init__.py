"""Running the state machine over the store: transactions, retries, the clock and watchers."""
