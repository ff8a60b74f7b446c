"""Which nulls there are, and their levels. Together they give the table that the decision reads."""
