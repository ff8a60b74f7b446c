"""The flags and files that several commands read."""
