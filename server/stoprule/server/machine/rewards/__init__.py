"""What resolves a pull: its rewards, or their absence. Cohorts bring both at once."""
