"""Serving an algorithm that reads one reward at a time to many callers at once."""
