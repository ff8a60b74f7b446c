"""The page on ratios tells the truth."""

from stoprule.client import Ratio
from tests.cli.running import Cli
from tests.support.docs import command_lines, promised_lines, run_page

PAGE = "docs/ratios.md"


def test_it_prints_what_its_comments_say_and_its_command_runs(server, client):
    assert run_page(PAGE, server).splitlines() == promised_lines(PAGE)
    stoprule, [create] = Cli(server.address), command_lines(PAGE)
    stoprule(create)
    assert client.experiment("clicks").status().settings.metrics["ad-load"].reward == Ratio("ads", "views")
    assert "asymptotic" in stoprule("show per-session").stdout.lower()
    for name in ("per-session", "per-session-daily", "clicks"):
        client.delete(name)
