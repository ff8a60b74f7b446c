"""What a log certifies: a file, a data frame or a warehouse's table. It needs no server."""

from stoprule.analysis.api import analyze, analyze_each
from stoprule.analysis.options import Options
from stoprule.analysis.results import Analysis

__all__ = ["Analysis", "Options", "analyze", "analyze_each"]
