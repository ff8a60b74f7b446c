"""The operator's commands, token file and Python, run as written but for their addresses."""

import re
import shlex
import shutil

import pytest

from stoprule.client import Client, PermissionDeniedError
from tests.cli.running import Cli
from tests.support.docs import code_blocks, command_lines
from tests.support.embedded import SETTINGS
from tests.support.servers import ServerProcess

PAGE = "docs/operations.md"

pytestmark = pytest.mark.faults


def commands(url):
    """The arguments of each, with this database and on loopback."""
    lines = (line.replace("postgresql://stoprule@db/stoprule", url) for line in command_lines(PAGE))
    return [shlex.split(re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", line), comments=True) for line in lines]


def test_a_store_is_backed_up_moved_and_served_to_the_holder_of_a_token(tmp_path, monkeypatch, postgres, identities):
    monkeypatch.chdir(tmp_path)
    plain, secured, transfer, backup = commands(postgres.new_store())
    with ServerProcess(tmp_path, *plain[1:]) as server, Client(server.address) as client:
        pulls = {name: client.create(name, **SETTINGS).next() for name in ("shop/cart", "mail")}
        Cli(None)("", *backup)
    Cli(None)("", *transfer)
    with ServerProcess(tmp_path, db=backup[-1]) as server, Client(server.address) as client:
        assert client.experiment("mail").report(pulls["mail"].id, 1) == "accepted"

    (tmp_path / "tokens.toml").write_text(*code_blocks(PAGE, "toml"))
    own, mine = identities.server, identities.client
    files = {"ca.pem": own.ca, "server.pem": own.cert, "server.key": own.key, "me.pem": mine.cert, "me.key": mine.key}
    for name, source in files.items():
        shutil.copy(source, name)
    with ServerProcess(tmp_path, *secured[1:]) as server:
        [snippet] = code_blocks(PAGE)
        imports, *calls = filter(None, snippet.replace("stoprule.internal:50051", server.address).splitlines())
        names = {"token": "PASTE-A-RANDOM-TOKEN-HERE"}
        exec(imports, names)
        public, private, mutual = (eval(call, names) for call in calls)
        with public, private, mutual:
            assert private.experiment("shop/cart").report(pulls["shop/cart"].id, 1) == "accepted"
            with pytest.raises(PermissionDeniedError):
                private.experiment("mail")
