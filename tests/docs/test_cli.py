"""The command line's page tells the truth."""

import re
from pathlib import Path

import typer

from stoprule.cli.commands.watch_command import EXIT_CODES, INCOMPLETE, TIMED_OUT
from stoprule.cli.main import app
from stoprule.cli.options.experiment_options import ExperimentFlags
from tests.cli.running import Cli
from tests.support.docs import ROOT, code_blocks, command_lines, listed

PAGE = "docs/cli.md"


def test_its_commands_run(server, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spend.toml").write_text(*code_blocks(PAGE, "toml"))
    for line in command_lines(PAGE):
        Cli(server.address)(line)
    assert client.experiment("checkout").status().observations == 1
    assert client.experiment("spend").status().settings.delta == 0.01
    client.delete("spend")
    client.delete("checkout")


def test_every_command_key_variable_and_exit_code_is_listed():
    commands, text = typer.main.get_command(app).commands, (ROOT / PAGE).read_text()
    assert listed(PAGE, "Commands", column=1) == commands.keys()
    variables = {option.envvar for option in commands["show"].params if option.envvar}
    assert set(re.findall(r"`(STOPRULE_\w+)`", text)) == variables
    keys = listed("docs/settings.md") | set(re.findall(r"^(\w+) =", *code_blocks(PAGE, "toml"), re.MULTILINE))
    assert set(ExperimentFlags.__struct_fields__) <= keys
    assert set(map(int, re.findall(r"^\| (\d) \|", text, re.MULTILINE))) == {
        1,
        2,
        *EXIT_CODES.values(),
        TIMED_OUT,
        INCOMPLETE,
    }
