"""The Prometheus series."""
