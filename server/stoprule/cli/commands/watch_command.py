"""`stoprule watch`."""

from contextlib import suppress
from datetime import timedelta
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option, echo

from stoprule.cli.options import parsers
from stoprule.cli.options.server_options import connected
from stoprule.cli.output.messages import print_message
from stoprule.cli.output.printer import Json, Printer
from stoprule.cli.output.status_text import show_result
from stoprule.client import Client, DeadlineExceededError, Experiment, Outcome, Result
from stoprule.views import answers
from stoprule.wire.codecs.result_codec import result_to_proto
from stoprule.wire.codecs.status_codec import announcement_to_proto

EXIT_CODES = {Outcome.ARM: 0, Outcome.NONE: 3, Outcome.INCONCLUSIVE: 4, Outcome.CANCELLED: 5}
"""1 is an error and 2 a usage error, as for every command."""
TIMED_OUT, INCOMPLETE = 6, 7


@connected
def watch(
    client: Client,
    name: Annotated[str | None, Argument(help="The experiment's name.")] = None,
    timeout: Annotated[str | None, Option(help="Give up after this long; 0 only looks.", metavar="DURATION")] = None,
    everything: Annotated[bool, Option("--all", help="Print every experiment's result, past and future.")] = False,
    resume_token: Annotated[str | None, Option(help="With --all: skip the results up to this token's.")] = None,
    json: Json = False,
) -> None:
    """Wait for an experiment's result. The exit code tells it.

    \b
    Exit codes:
      0  an arm is certified            4  inconclusive
      1  an error                       5  cancelled
      2  a usage error                  6  no result within --timeout
      3  no arm qualifies ("none")      7  some arms are certified, and others undecided

    \b
    Examples:
      stoprule watch canary --timeout 30m
      stoprule watch --all --json
    """
    if everything and name is None and timeout is None:
        return _follow(client, resume_token, json)
    if everything or name is None or resume_token is not None:
        raise BadParameter("give either a name and perhaps --timeout, or --all and perhaps --resume-token")
    limit = None if timeout is None else parsers.timeout("--timeout", timeout)
    result = _wait(client.experiment(name), limit)
    if json:
        print_message(result_to_proto(result))
    else:
        show_result(result, Printer())
    raise Exit(INCOMPLETE if result.outcome is Outcome.ARM and not result.complete else EXIT_CODES[result.outcome])


def _wait(experiment: Experiment, limit: timedelta | None) -> Result:
    if limit is None:
        return experiment.wait()
    with suppress(DeadlineExceededError):
        return experiment.wait(limit)
    status = experiment.status()  # It raises if the server is gone, which must not pass for a slow experiment.
    if status.result:
        return status.result
    echo(f"No result within {limit.total_seconds():g} s: {answers.progress(status)}", err=True)
    raise Exit(TIMED_OUT)


def _follow(client: Client, resume_token: str | None, json: bool) -> None:
    out = Printer()
    for announcement in client.watch(resume_token=resume_token):
        if json:
            print_message(announcement_to_proto(announcement), one_line=True)
        else:
            result = announcement.result
            out.line(f"{announcement.name}: {answers.ending(result)} {result.certificate.claim}")
