"""Experiments in this process, with no server, and a clock that moves only when it is told to."""

from stoprule.embedded.client import EmbeddedClient
from stoprule.embedded.clock import ManualClock

__all__ = ["EmbeddedClient", "ManualClock"]
