"""The page on users' data tells the truth."""

import csv
import json
from pathlib import Path

from tests.cli.running import Cli
from tests.support.docs import command_lines, listed

PAGE = "docs/user-data.md"


def test_its_commands_run_and_it_lists_every_column(server, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *_, forgetting, export = (Cli(server.address)(line).stdout for line in command_lines(PAGE))
    [before], after = csv.DictReader(Path("pulls.csv").read_text().splitlines()), json.loads(export)
    assert (before["unit"], forgetting, after["unit"]) == ("user-4711", "The unit is erased from 'welcome'.\n", None)
    assert (after["pull_id"], after["covariate"], after["reward"]) == (before["pull_id"], 0.31, 1)
    assert listed(PAGE) == {*before, "metric_NAME", "segment_NAME"}
    client.delete("welcome")
