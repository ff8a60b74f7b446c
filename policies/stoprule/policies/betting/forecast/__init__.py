"""How near an answer is, and how the experiment may end.

No decision rests on it. docs/forecast.md describes it, and `make bench` measures how often its range holds.
"""
