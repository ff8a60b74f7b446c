"""`stoprule list`, `show`, `prune` and `delete`."""

from typing import Annotated

from google.protobuf import json_format
from typer import Option

from stoprule.cli.options import parsers
from stoprule.cli.options.server_options import Name, connected
from stoprule.cli.output.messages import print_message
from stoprule.cli.output.printer import Json, Printer
from stoprule.cli.output.report_file import Html, write_report
from stoprule.cli.output.status_text import show_status
from stoprule.client import Client, State, Status
from stoprule.v1.record_pb2 import Record
from stoprule.v1.service_pb2 import DeleteExperimentResponse, ListExperimentsResponse, PruneExperimentResponse
from stoprule.views import answers
from stoprule.wire.codecs.status_codec import status_to_proto


@connected
def list_(
    client: Client,
    state: Annotated[State | None, Option(help="Only those in this state.")] = None,
    label: Annotated[
        list[str] | None, Option(help="Only those with this label; repeat for more.", metavar="KEY=VALUE")
    ] = None,
    json: Json = False,
) -> None:
    """List the experiments, oldest first.

    \b
    Examples:
      stoprule list
      stoprule list --state running --label team=shop --json
    """
    statuses = list(client.list(state=state, labels=parsers.pairs("--label", label or [])))
    if json:
        print_message(ListExperimentsResponse(experiments=map(status_to_proto, statuses)))
    elif statuses:
        headers = ["Name", "State", "Arms", "Pulls", "Progress", "Warnings", "Result"]
        Printer().table(headers, map(_row, statuses), numbers=range(2, 6))
    else:
        Printer().line("No experiment matches." if state or label else "There are no experiments.")


@connected
def show(
    client: Client,
    name: Name,
    everything: Annotated[bool, Option("--all", help="Show every arm and test, however many.")] = False,
    by: Annotated[
        list[str] | None, Option(help="Also show the figures within each value of this.", metavar="ATTRIBUTE")
    ] = None,
    html: Html = None,
    json: Json = False,
) -> None:
    """Show an experiment's progress, arms, data health and certificate.

    \b
    Examples:
      stoprule show checkout
      stoprule show checkout --by device
      stoprule show checkout --json
      stoprule show checkout --html checkout.html
    """
    experiment = client.experiment(name)
    status = experiment.status()
    if html:
        from stoprule.server.http.page.reports import experiment_report  # It is slow to import.

        record = json_format.Parse(experiment.export(), Record())
        write_report(html, experiment_report(status, list(record.epochs), experiment.history()))
    if json:
        print_message(status_to_proto(status))
    else:
        show_status(status, Printer(), everything=everything, by=by or ())


@connected
def delete(client: Client, name: Name, json: Json = False) -> None:
    """Remove an experiment and all its data, for good.

    \b
    Examples:
      stoprule delete checkout
    """
    client.delete(name)
    if json:
        print_message(DeleteExperimentResponse())
    else:
        Printer().line(f"{name} is deleted.")


@connected
def prune(client: Client, name: Name, json: Json = False) -> None:
    """Remove a finished experiment's pulls and units, to save space. Its certificate still verifies.

    \b
    Examples:
      stoprule prune checkout
    """
    client.experiment(name).prune()
    if json:
        print_message(PruneExperimentResponse())
    else:
        Printer().line(f"{name} is pruned.")


def _row(status: Status) -> list[str]:
    return [
        status.name,
        status.state,
        f"{len(status.settings.arms):,}",
        f"{status.pulls:,}",
        "-" if status.result else answers.evidence_gathered(status) or "-",
        str(len(status.warnings) or "-"),
        answers.outcome(status.result) if status.result else "-",
    ]
