"""How an experiment may go on: quick imitations of the rest of it, on means that the rewards so far make plausible.

No decision rests on it. docs/forecast.md describes it, and `make bench` measures how often its range holds.
"""
