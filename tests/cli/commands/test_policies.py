from typer.testing import CliRunner

from stoprule.cli.main import app
from stoprule.policies.registry import POLICIES


def test_every_policy_is_listed_with_its_source_goals_assumptions_and_use():
    run = CliRunner().invoke(app, ["policies"], env={"COLUMNS": "200"})
    assert run.exit_code == 0
    entries = {entry.split()[0]: entry for entry in run.stdout.strip().split("\n\n")}
    assert list(entries) == list(POLICIES)
    for entry in entries.values():
        assert all(f"\n  {label} " in entry for label in ("Source", "Goals", "Rewards", "Assumes", "Choose it"))
    assert all(words in entries["pseeb"] for words in ("Li and Cheung", "AboveThreshold; no tolerance", "alpha_base"))
    assert "unproven_threshold (simulation only)" in entries["track-and-stop"]
