"""Results as people see them in a console, in a notebook and in a data frame. It needs no other package."""
