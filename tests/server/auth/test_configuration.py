"""Settings that would give something away. Nothing here opens a port."""

import traceback
from dataclasses import replace

import pytest

from stoprule.client import InvalidArgumentError, StopruleError
from stoprule.server.auth.tokens import Tokens
from stoprule.server.config import Config
from stoprule.server.store.addresses import open_database


@pytest.mark.parametrize("port", ["listen", "http"])
@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.example:1"])
def test_listening_beyond_loopback_needs_credentials_or_a_flag(port, address, tokens, identities):
    for not_enough in ({}, {"tls": replace(identities.server, ca=None)}):
        with pytest.raises(InvalidArgumentError, match=f"^{port}: .*--allow-anonymous"):
            Config(**{port: address}, **not_enough)
    for enough in ({"tokens": tokens}, {"tls": identities.server}, {"allow_anonymous": True}):
        assert Config(**{port: address}, **enough).exposed == [port]


@pytest.mark.parametrize("address", ["127.0.0.2:1", "[::1]:1", "localhost:1"])
def test_loopback_needs_nothing(address):
    assert Config(listen=address, http=address).exposed == []


@pytest.mark.parametrize(
    ("db", "complaint"),
    [
        ("postgresql://stoprule:hush@HOST/postgres", "password authentication failed"),
        ("postgresql://HOST/postgres?user=stoprule&password=hush", "password authentication failed"),
        ("postgresql://stoprule:hush%zz@HOST/postgres", "percent-encode"),
        ("postgresql://stoprule:hush@hush@HOST/postgres", "percent-encode"),
        ("postgresql://stoprule:hush/hush@HOST/postgres", "percent-encode"),
        ("postgresql://HOST/postgres?password=hush&hush", "percent-encode"),
        ("postgresql+psycopg://stoprule:hush@HOST/postgres", "starts with postgresql://"),
        ("postgresql:/stoprule:hush@HOST/postgres", "starts with postgresql://"),
        ("user=stoprule password=hush", "starts with postgresql://"),
    ],
)
def test_no_error_shows_the_database_password(postgres, db, complaint):
    config = Config(db=db.replace("HOST", f"127.0.0.1:{postgres.port}"))
    with pytest.raises(StopruleError, match=complaint) as caught:
        open_database(config.db)
    assert "hush" not in repr(config) + "".join(traceback.format_exception(caught.value))


def test_a_token_given_in_place_of_the_file_is_not_shown(tmp_path):
    with pytest.raises(InvalidArgumentError, match="No such file") as caught:
        Tokens(tmp_path / "hush")
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    "setting", [{"max_calls": 0}, {"max_watchers": -1}, {"hold_expiry": -1}, {"hold_expiry": float("nan")}]
)
def test_a_number_out_of_range_is_refused_by_its_flag(setting):
    with pytest.raises(InvalidArgumentError, match=f"^{next(iter(setting)).replace('_', '-')}: "):
        Config(**setting)
