"""Planning epochs, splitting them by the calendar, and folding them into the evidence."""
