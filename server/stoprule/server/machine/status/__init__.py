"""Saying where an experiment stands, and what is to come."""
