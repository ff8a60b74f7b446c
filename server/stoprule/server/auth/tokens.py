"""The token file. A token may be anywhere in a mistyped one, so no error quotes any of its text."""

import hashlib
import hmac
import re
import tomllib
from pathlib import Path
from typing import Any

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.names import visible
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.auth.access import Grant, Scope
from stoprule.wire.files import read_toml
from stoprule.wire.transport.channel import TOKEN
from stoprule.wire.types.failures import UnauthenticatedError
from stoprule.wire.types.history import SERVER

SHORTEST_TOKEN = 16
_KEYS = {"token", "scopes", "name", "prefix"}


class Tokens:
    """Kept as digests, so that the time of a look-up says nothing about a token."""

    def __init__(self, path: Path) -> None:
        self._grants: dict[bytes, Grant] = {}
        self._page_grants: dict[bytes, Grant] = {}
        entries = _entries(path)
        for number, entry in enumerate(entries, start=1):
            if problem := _problem(entry) or (_digest(entry["token"]) in self._grants and "repeats an earlier token"):
                raise InvalidArgumentError("tokens", f"entry {number} of {path} {problem}")
            grant = Grant(frozenset(map(Scope, entry["scopes"])), entry.get("prefix", ""), entry.get("name", ""))
            self._grants[_digest(entry["token"])] = self._page_grants[_digest(page_pass(entry["token"]))] = grant
        for number, entry in enumerate(entries, start=1):
            if "name" in entry and any(other["token"] in entry["name"] for other in entries):
                problem = "has a token in its name, which every reader of a history would see"
                raise InvalidArgumentError("tokens", f"entry {number} of {path} {problem}")

    def grant(self, token: str) -> Grant:
        if not token:
            raise UnauthenticatedError("this server needs a token, sent as the header `authorization: Bearer TOKEN`")
        if grant := self._grants.get(_digest(token)):
            return grant
        raise UnauthenticatedError("this server does not know that token")

    def page_grant(self, given: str) -> Grant | None:
        """That of the token whose `page_pass` this is."""
        return self._page_grants.get(_digest(given))


def page_pass(token: str) -> str:
    """What a browser keeps in place of the token. It sends a cookie to every port of a host, so this opens no call."""
    return hmac.new(token.encode(), b"status page", "sha256").hexdigest()


def bearer(authorization: str) -> str:
    """The token in an authorization header, or "" if there is none."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _entries(path: Path) -> list[Any]:
    try:
        document = read_toml("tokens", path)  # Its errors leave out the path, which may be a token given in its place.
    except tomllib.TOMLDecodeError as error:
        place = "".join(re.findall(r" \(at (?:line \d+, column \d+|end of document)\)$", str(error)))
        raise InvalidArgumentError("tokens", f"{path} is not valid TOML{place}") from None
    entries = document.pop("tokens", None)
    if document or not entries or not isinstance(entries, list):
        raise InvalidArgumentError("tokens", f"{path} must hold one or more [[tokens]] entries, and nothing else")
    return entries


def _problem(entry: Any) -> str | None:
    if not isinstance(entry, dict) or not {"token", "scopes"} <= entry.keys() <= _KEYS:
        return "must have the keys token and scopes, and no other but name and prefix"
    token, scopes = entry["token"], entry["scopes"]
    if not isinstance(token, str) or not TOKEN.fullmatch(token) or len(token) < SHORTEST_TOKEN:
        return f"needs a token of {SHORTEST_TOKEN} to 1,024 ASCII characters, with no spaces"
    if not isinstance(scopes, list) or not scopes or any(scope not in list(Scope) for scope in scopes):
        return 'needs scopes that are a list of one or more of "read", "report", "visit" and "admin"'
    if "prefix" in entry and not (entry["prefix"] and isinstance(entry["prefix"], str)):
        return "needs a prefix that is text and not empty; leave it out to cover every experiment"
    if "name" in entry and not _is_name(entry["name"]):
        return f'needs a name of 1 to {MAX_NAME} characters, with no control character, that is not "{SERVER}"'
    return None


def _is_name(name: object) -> bool:
    return (
        isinstance(name, str) and name.strip() not in ("", SERVER) and len(name) <= MAX_NAME and visible(name) == name
    )
