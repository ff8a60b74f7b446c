"""The files in frozen/ that the release made. `python -m tests.release.pins` has the release make them again."""

import json
import lzma
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

FOLDER = Path(__file__).parent / "frozen"
HALF_RUN, EXPORTS = FOLDER / "half-run.db.xz", FOLDER / "exports.json.xz"


def exports():
    """The text of each scenario's export, once the release had run it to its end."""
    return json.loads(lzma.decompress(EXPORTS.read_bytes()))


if __name__ == "__main__":
    from tests.support.release import Release

    with TemporaryDirectory() as folder:
        made = Release.install(Path(folder)).python("-m", "tests.release.maker")
    sys.exit(made.stderr if made.returncode else 0)
