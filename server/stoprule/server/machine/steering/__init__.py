"""What the user changes while an experiment runs, and after its result."""
