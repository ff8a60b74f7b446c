"""Means, lifts and their intervals, for people to watch. No answer rests on them."""
