"""Local assignment: arms by hash, with no call for each unit."""
