"""Sending described calls: connections, retries and streams."""
