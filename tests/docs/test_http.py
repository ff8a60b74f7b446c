"""The HTTP API's page tells the truth."""

from tests.support.docs import run_curl
from tests.support.servers import ServerProcess


def test_its_commands_print_what_their_comments_say(tmp_path):
    with ServerProcess(tmp_path, "--http-api") as server:
        assert run_curl("docs/http.md", server) == 3
