import re
import shlex

import pytest
import typer

from stoprule.cli.main import app
from tests.cli.running import Cli

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_that_parse(name):
    command = COMMANDS[name]
    examples = re.findall(rf"^ +stoprule {name}\b(.*)", command.help.replace("\\\n", ""), re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_a_flag_is_shown_with_no_value(name):
    shown = Cli(None)(f"{name} --help").stdout
    assert re.search(r"--help +Show", shown)
    assert "bool>" not in shown


def test_commands_are_grouped():
    assert re.search(r"Audit.*\n.*export.*\n.*verify", Cli(None)("--help").stdout)


def test_a_usage_error_is_one_line():
    assert "Did you mean 'show'?" in Cli(None).error("shw", code=2)
    assert "`stoprule show --help`" in Cli(None).error("show", code=2)
    assert "[/bold]" in Cli(None).error("next x [/bold]", code=2)
