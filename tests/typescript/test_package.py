"""The packed SDK, installed outside the checkout, runs its example and what the docs show."""

import json
import re
import shutil

import pytest

from tests.support.docs import HTTP_ADDRESS, code_blocks
from tests.support.servers import ServerProcess
from tests.typescript.node import PACKAGE, run

pytestmark = pytest.mark.faults  # It is slow, and installs packages.
PAGES = {"guide": "docs/integration.md", "reference": "docs/typescript.md"}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("server"), "--http-api") as server:
        yield server


@pytest.fixture(scope="module")
def app(tmp_path_factory, api):
    """A user's project, in which the example and the pages are type-checked against the package and compiled."""
    folder = tmp_path_factory.mktemp("app")
    run("npm", "pack", "--ignore-scripts", "--pack-destination", folder, cwd=PACKAGE)
    pinned = json.loads((PACKAGE / "package.json").read_text())["devDependencies"]
    (folder / "package.json").write_text('{"type": "module"}')
    others = (f"{name}@{pinned[name]}" for name in ("@openfeature/server-sdk", "@types/node"))
    run("npm", "install", "--no-audit", "--prefer-offline", *folder.glob("*.tgz"), *others, cwd=folder)
    shutil.copy(PACKAGE / "examples" / "checkout.ts", folder)
    for name, page in PAGES.items():
        (folder / f"{name}.ts").write_text("".join(code_blocks(page, "ts")).replace(HTTP_ADDRESS, api.http_address))
    (folder / "stubs.ts").write_text('export { ExperimentService } from "@stoprule/client/v1/service_pb";')
    options = "--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"
    run(PACKAGE / "node_modules" / ".bin" / "tsc", *options, *(file.name for file in folder.glob("*.ts")), cwd=folder)
    return folder


def test_the_example_reaches_a_certified_answer(app, api):
    assert run("node", "checkout.js", cwd=app, STOPRULE_URL=f"http://{api.http_address}").startswith("Certified: new. ")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_prints_what_its_comments_say(app, name):
    promised = re.findall(r"^console\.log\(.*\); // (.*)$", (app / f"{name}.ts").read_text(), re.MULTILINE)
    assert promised
    assert run("node", f"{name}.js", cwd=app).splitlines() == promised
