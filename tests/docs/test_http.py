"""What the docs do with curl works."""

from tests.support.docs import run_curl
from tests.support.servers import ServerProcess


def test_the_commands_print_what_their_comments_say(tmp_path):
    with ServerProcess(tmp_path, "--http-api") as server:
        assert [run_curl(f"docs/{page}.md", server) for page in ("http", "integration")] == [3, 3]
