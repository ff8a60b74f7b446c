"""Reading the CSV log of an experiment, as people and spreadsheets save it."""
