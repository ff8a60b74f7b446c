"""Logging trouble that has no caller to raise to."""

import logging
import math
import time

QUIET_SECONDS = 60
_log = logging.getLogger("stoprule.client")


class TroubleLog:
    """It logs each problem at most once in a while, as one may strike on every page view."""

    def __init__(self) -> None:
        self._logged: dict[str, float] = {}

    def warn(self, problem: str, cause: object) -> None:
        if self._is_due(problem):
            _log.warning("%s: %r", problem, cause)

    def error(self, problem: str) -> None:
        if self._is_due(problem):
            _log.error("%s", problem)

    def _is_due(self, problem: str) -> bool:
        if due := (now := time.monotonic()) >= self._logged.get(problem, -math.inf) + QUIET_SECONDS:
            self._logged[problem] = now
        return due
