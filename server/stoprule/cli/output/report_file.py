"""The flag that writes a page as one file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stoprule.policies.core.errors import InvalidArgumentError

Html = Annotated[
    Path | None, Option(help="Also write the page as one file, with no script and nothing to load.", metavar="FILE")
]


def write_report(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8", errors="replace")  # A file's name, in the title, may not be Unicode.
    except OSError as error:
        raise InvalidArgumentError("--html", f"{path} cannot be written: {error.strerror}") from None
