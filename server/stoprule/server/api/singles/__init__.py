"""`Next` and `Report`. Those that wait for one experiment are done together, however they came."""
