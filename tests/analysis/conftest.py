import json

import pytest
from typer.testing import CliRunner

from stoprule.cli.main import app


class Analyze:
    def __init__(self, path):
        self.path = path

    def run(self, content, flags, *more):
        self.path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return CliRunner().invoke(app, ["analyze", str(self.path), *flags.split(), *more], catch_exceptions=False)

    def all(self, content, flags):
        run = self.run(content, flags, "--json")
        assert run.exit_code == 0, run.stderr
        return json.loads(run.stdout)

    def __call__(self, content, flags="--weights even"):
        [analysis] = self.all(content, flags)["analyses"]
        return analysis

    def error(self, content, flags="--weights even"):
        run = self.run(content, flags)
        assert (run.exit_code, run.stdout) == (1, "")
        return run.stderr


@pytest.fixture
def analyze(tmp_path):
    return Analyze(tmp_path / "log.csv")
