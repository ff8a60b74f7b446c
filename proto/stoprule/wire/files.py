"""Reading the files that users name, within limits, and writing those that hold their users' ids.

An error names the `field` that it is given, and never quotes the file, which may hold tokens.
"""

import os
import re
import stat
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from stoprule.policies.core.errors import InvalidArgumentError

PRIVATE = 0o600
MAX_TOML_BYTES = 16 * 2**20
MAX_TOML_MARKS = 300_000
"""Of `= , . [ {` outside strings. An experiment of 20,000 arms with weights, floors and caps has 260,000."""
MAX_TOML_DEPTH = 16
MAX_TOML_WORD = 256
_PIECE_BYTES = 2**18
# Each kind of string may lack its end, so that no match fails and is tried again from a later quote.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
_DEEP_KEY = re.compile(rf"(?:\.[\w\- \t]*+){{{MAX_TOML_DEPTH}}}")
_LONG_WORD = re.compile(rf"\b\w{{{MAX_TOML_WORD + 1}}}")


def read_text(field: str, path: Path, most_bytes: int, check: Callable[[bytes], None] | None = None) -> str:
    """`check` sees each piece as it is read, and may refuse the file."""
    content = bytearray()
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # That of a pipe is 0.
            while piece := file.read(_PIECE_BYTES):
                if max(size, len(content) + len(piece)) > most_bytes:
                    raise InvalidArgumentError(field, f"is too large; the limit is {most_bytes // 2**20:,} MiB")
                content += piece
                if b"\0" in piece:
                    raise InvalidArgumentError(field, "is not UTF-8 text; save it as UTF-8")
                if check:
                    check(piece)
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InvalidArgumentError(field, f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(field, f"is not UTF-8 (at byte {error.start:,}); save it as UTF-8") from None


def read_toml(field: str, path: Path) -> dict[str, Any]:
    """Raises TOMLDecodeError, whose text may quote a key, if the file is within the limits and is not TOML."""
    text = read_text(field, path, MAX_TOML_BYTES)
    if problem := _excess(_STRING_OR_COMMENT.sub("-", text)):
        raise InvalidArgumentError(field, problem)
    return tomllib.loads(text)


def open_private(path: Path) -> BinaryIO:
    """Open a file to be overwritten, which from then on only its owner can read."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), PRIVATE)
    file = os.fdopen(descriptor, "wb")
    try:
        if stat.S_ISREG(os.fstat(descriptor).st_mode):  # A terminal or a pipe stays as it is.
            path.chmod(PRIVATE)
            file.truncate()
    except OSError:
        file.close()
        raise
    return file


def _excess(outline: str) -> str | None:
    """The outline is TOML without its strings and comments. A dotted key costs the parser the square of its length."""
    too_deep = f"is nested too deeply; the limit is {MAX_TOML_DEPTH} levels"
    depth = 0
    if sum(map(outline.count, "=,.[{")) > MAX_TOML_MARKS:
        return f"holds too many values; the limit is {MAX_TOML_MARKS:,} of the marks = , . [ and {{"
    for bracket in re.finditer(r"[\[\]{}]", outline):
        depth += 1 if bracket[0] in "[{" else -1
        if depth > MAX_TOML_DEPTH:
            return too_deep
        if depth < 0:  # The parser stops here.
            break
    if _DEEP_KEY.search(outline):
        return too_deep
    if _LONG_WORD.search(outline):
        return f"holds a number or a bare key that is too long; the limit is {MAX_TOML_WORD} characters"
    return None
