"""Who gets a pull, and of which arm: drawn by the server, or assigned by a caller under a lease."""
