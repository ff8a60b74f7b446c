"""Each call, described once and without I/O, for both clients."""
