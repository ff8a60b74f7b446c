"""Logs on standard error: one JSON object a line, or readable text on a terminal."""

import logging
import sys
from contextlib import suppress

import structlog
from aiohttp.http import HttpProcessingError
from aiohttp.web import RequestPayloadError

from stoprule.policies.core.warning_details import Severity
from stoprule.server.machine.events import Certified, Changed, Created, Deleted, Event, Finished, Warned
from stoprule.wire.types.history import Action

log = structlog.get_logger()


class _Output(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        with suppress(OSError):  # A log on a full disk must not stop the thread that says so.
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def configure_logging(level: str = "info", style: str = "auto") -> None:
    """`style` is "json", "text", or "auto" for text on a terminal."""
    text = style == "text" or (style == "auto" and sys.stderr.isatty())
    # Quoting every value keeps a line break or an escape code in a user's text from forging a log line.
    readable = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    render: list[structlog.typing.Processor] = [
        structlog.processors.format_exc_info,
        readable if text else structlog.processors.JSONRenderer(),
    ]
    structlog.configure(
        processors=[*stamps, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Output(sys.stderr),
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render], foreign_pre_chain=stamps
        )
    )
    libraries.addFilter(_quotes_no_request)
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])


def _quotes_no_request(record: logging.LogRecord) -> bool:
    """aiohttp logs the text of a malformed request, and that may hold a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | RequestPayloadError))


def log_event(event: Event) -> None:
    match event:
        case Created(name):
            log.info("experiment created", experiment=name)
        case Certified(name, arm):
            log.info("arm certified", experiment=name, arm=arm.arm, pulls=arm.pulls)
        case Finished(name, result):
            log.info(
                "experiment finished", experiment=name, outcome=result.outcome.value, arm=result.arm, pulls=result.pulls
            )
        case Changed(name, action, by_caller=True) if action not in (Action.CREATED, Action.CANCELLED):
            log.info("experiment steered", experiment=name, change=action.replace("_", " "))
        case Warned(name, warning):
            kind = "critical" if warning.severity is Severity.CRITICAL else "serious"
            log.warning(f"{kind} warning", experiment=name, code=warning.code, text=warning.text)
        case Deleted(name):
            log.info("experiment deleted", experiment=name)
        case _:
            pass
