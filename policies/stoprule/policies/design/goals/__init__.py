"""The questions that an experiment can answer, a file for each."""
