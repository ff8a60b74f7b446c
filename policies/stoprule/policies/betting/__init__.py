"""The policies `auto` and `fixed`, and a folder for each version of their evidence."""
