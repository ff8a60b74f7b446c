"""The release, installed from git history. It shares this environment's dependencies, and none of today's source."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMIT = (ROOT / ".ci" / "release").read_text().strip()
"""The latest release."""
FIRST_RELEASE = "bd33c9fa40ebe5871bfc38fdbc6750e87771f480"
SECOND_RELEASE = "1303376d67dff86e0de387d6b7b48efc7fead75f"
_PARTS = ("proto", "server", "client", "policies")


def is_in_history():
    """False in a source archive or a shallow clone."""
    command = ["git", "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    return bool(shutil.which("git")) and subprocess.run(command, cwd=ROOT, capture_output=True).returncode == 0


@dataclass(frozen=True)
class Release:
    folder: Path

    @classmethod
    def install(cls, folder, commit=COMMIT):
        command = ["git", "archive", commit, *_PARTS, "tests/support", "pyproject.toml"]
        with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command, cwd=ROOT))) as archive:
            archive.extractall(folder, filter="data")
        for part in _PARTS:
            shutil.copytree(folder / part / "stoprule", folder / "stoprule", dirs_exist_ok=True)
            shutil.rmtree(folder / part)
        # As a namespace package, it would take in today's modules from further down the path.
        (folder / "stoprule" / "__init__.py").touch()
        return cls(folder)

    @property
    def environment(self):
        """A Python that has it imports the release's `stoprule` and `tests.support`, and today's other tests."""
        return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (self.folder, ROOT))), "PYTHONSAFEPATH": "1"}

    def python(self, *arguments):
        """Run Python to its end, in the release's folder."""
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)

    def stoprule(self, *arguments):
        return self.python("-m", "stoprule.cli", *arguments)
