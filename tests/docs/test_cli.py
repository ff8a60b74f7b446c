"""The command line's page tells the truth."""

import re
from pathlib import Path

import typer

from stoprule.cli.commands.watch_command import EXIT_CODES, TIMED_OUT
from stoprule.cli.main import app
from stoprule.cli.options.experiment_options import ExperimentFlags
from tests.cli.running import Cli
from tests.support.docs import ROOT, code_blocks, command_lines

DOCS = ROOT / "docs"
PAGE = (DOCS / "cli.md").read_text(encoding="utf-8")


def test_its_commands_run(server, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spend.toml").write_text(*code_blocks("docs/cli.md", "toml"))
    runs = [Cli(server.address)(line) for line in command_lines("docs/cli.md")]
    assert runs[-1].stdout.startswith("Verified")
    assert client.experiment("spend").status().settings.delta == 0.01
    client.delete("spend")
    client.delete("signup")


def test_every_command_key_variable_and_exit_code_is_listed():
    commands = typer.main.get_command(app).commands
    variables = [option.envvar for option in commands["show"].params if option.envvar]
    names = [*commands, *ExperimentFlags.__struct_fields__, *variables]
    text = PAGE + (DOCS / "settings.md").read_text(encoding="utf-8")
    assert [name for name in names if not re.search(f"`{name}[ `]", text)] == []
    assert all(f"\n| {code} |" in PAGE for code in (*EXIT_CODES.values(), TIMED_OUT))
