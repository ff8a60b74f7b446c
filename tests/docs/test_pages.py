import re

import pytest

from tests.cli.running import Cli
from tests.support.docs import ROOT, code_blocks, command_lines, run_python

PAGES = sorted(page for glob in ("*.md", "docs/**/*.md", "examples/*/*.md") for page in ROOT.glob(glob))


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


@pytest.mark.parametrize("name", ["architecture", pytest.param("planning", marks=pytest.mark.faults)])
def test_snippets_that_need_no_server_run(name):
    snippets = code_blocks(f"docs/{name}.md")
    assert snippets
    run_python("-c", "\n".join(snippets))


@pytest.mark.parametrize("name", ["planning"])
def test_commands_that_need_no_server_run(name):
    commands = command_lines(f"docs/{name}.md")
    assert commands
    for command in commands:
        assert "auto" in Cli(None)(command, "--runs", 3).stdout


def test_every_page_that_the_source_names_exists():
    folders = "benchmarks", "client/stoprule", "deploy", "examples", "policies", "proto", "server"
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.*") if file.is_file())
    source = b"".join(file.read_bytes() for file in files if file.suffix != ".pyc")
    named = {page.decode() for page in re.findall(rb"docs/[\w-]+\.md", source)}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
