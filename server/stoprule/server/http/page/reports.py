"""An experiment's page, for the server to send or as one file, and an analysis as such a file."""

from collections.abc import Sequence

from stoprule.server.http.page.arm_chart import arm_chart
from stoprule.server.http.page.history import MOST_CHANGES, Recent
from stoprule.server.http.page.renderer import as_file
from stoprule.server.http.page.timelines import timelines
from stoprule.server.http.page.trends import trends
from stoprule.v1.record_pb2 import Epoch
from stoprule.views.rollouts import without_expectation
from stoprule.wire.types.history import Change
from stoprule.wire.types.scores import Scored
from stoprule.wire.types.status import Status


def experiment_values(
    status: Status, epochs: Sequence[Epoch], recent: Recent, search: str = "", page: int = 1
) -> dict[str, object]:
    """What experiment.html needs."""
    status = without_expectation(status)
    charts, table = timelines(status, epochs, recent.changes) if epochs else None, arm_chart(status, search, page)
    trend = trends(status, epochs, [row.arm.arm for row in table.rows], recent.changes)
    return {"status": status, "table": table, "charts": charts, "trends": trend, "search": search, "recent": recent}


def experiment_report(status: Status, epochs: Sequence[Epoch], changes: Sequence[Change]) -> str:
    """`changes` is the whole history, oldest first."""
    recent = Recent(list(reversed(changes[-MOST_CHANGES:])), len(changes))
    return as_file("experiment.html", **experiment_values(status, epochs, recent))


def analysis_report(title: str, analyses: Sequence[Scored]) -> str:
    tables = [arm_chart(analysis, "", 1) for analysis in analyses]
    return as_file("analysis.html", title=title, analyses=list(zip(analyses, tables, strict=True)), charts=None)
