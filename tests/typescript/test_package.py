"""The packed SDK, installed outside the checkout, runs its example and what the docs show."""

import json
import re
import shutil
import sys
import tarfile

import pytest

from tests.support.docs import HTTP_ADDRESS, ROOT, code_blocks
from tests.support.servers import ServerProcess
from tests.typescript.node import PACKAGE, run

pytestmark = pytest.mark.faults  # It is slow, and installs packages.
TSC = PACKAGE / "node_modules" / ".bin" / "tsc"
COMMONJS = """
import { Client, StopruleError } from "@stoprule/client";
import { StopruleProvider } from "@stoprule/client/openfeature";
import { ExperimentService } from "@stoprule/client/v1/service_pb";

const client = new Client({ url: process.argv[2] });
console.log(new StopruleProvider(client).metadata.name, ExperimentService.name);
client.experiment("absent").catch((error: unknown) => console.log(error instanceof StopruleError && error.code));
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("server"), "--http-api") as server:
        yield server


@pytest.fixture(scope="module")
def app(tmp_path_factory, api):
    """A user's project, in which the example and the manual are type-checked against the package and compiled."""
    folder = tmp_path_factory.mktemp("app")
    run("npm", "pack", "--ignore-scripts", "--pack-destination", folder, cwd=PACKAGE)
    pinned = json.loads((PACKAGE / "package.json").read_text())["devDependencies"]
    (folder / "package.json").write_text('{"type": "module"}')
    others = (f"{name}@{pinned[name]}" for name in ("@openfeature/server-sdk", "@types/node"))
    run("npm", "install", "--no-audit", "--prefer-offline", *folder.glob("*.tgz"), *others, cwd=folder)
    shutil.copy(PACKAGE / "examples" / "checkout.ts", folder)
    (folder / "manual.ts").write_text(
        "".join(code_blocks("docs/sdks.md", "ts")).replace(HTTP_ADDRESS, api.http_address)
    )
    (folder / "stubs.ts").write_text('export { ExperimentService } from "@stoprule/client/v1/service_pb";')
    options = "--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"
    run(TSC, *options, *(file.name for file in folder.glob("*.ts")), cwd=folder)
    return folder


def test_the_example_reaches_a_certified_answer(app, api):
    assert run("node", "checkout.js", cwd=app, STOPRULE_URL=f"http://{api.http_address}").startswith("Certified: new. ")


def test_the_manual_prints_what_its_comments_say(app):
    promised = re.findall(r"^console\.log\(.*\); // (.*)$", (app / "manual.ts").read_text(), re.MULTILINE)
    assert promised
    assert run("node", "manual.js", cwd=app).splitlines() == promised


@pytest.mark.parametrize(("module", "resolution"), [("node16", "node16"), ("commonjs", "node10")])
def test_a_commonjs_project_compiles_and_runs(app, api, module, resolution):
    (project := app / resolution).mkdir()
    (project / "package.json").write_text("{}")
    (project / "main.ts").write_text(COMMONJS)
    options = "--strict", "--target", "es2022", "--types", "node", "--ignoreDeprecations", "6.0"
    run(TSC, *options, "--module", module, "--moduleResolution", resolution, "main.ts", cwd=project)
    # Before 20.19, Node could not require an ES module.
    older = {"--no-experimental-require-module"} & set(run("node", "--help", cwd=project).split())
    printed = run("node", *older, "main.js", f"http://{api.http_address}", cwd=project)
    assert printed.splitlines() == ["stoprule ExperimentService", "not_found"]


def test_a_server_without_the_http_api_says_so_and_is_not_taken_for_a_gateway(app, server):
    program = f"""new (require("@stoprule/client").Client)({{ url: "http://{server.http_address}" }})
        .experiment("any").catch((error) => console.log(error.code, error.message))"""
    assert re.match("unimplemented .*--http-api", run("node", "--input-type=commonjs", "-e", program, cwd=app))


def test_an_error_of_one_build_is_an_instance_of_the_other_s_class(app):
    program = """import("@stoprule/client").then(({ StopruleError }) =>
        console.log(new (require("@stoprule/client").StopruleError)("internal", "") instanceof StopruleError))"""
    assert run("node", "--input-type=commonjs", "-e", program, cwd=app) == "true\n"


@pytest.mark.parametrize("folder", [".", "client"])
def test_python_s_distributions_hold_nothing_that_npm_installs_or_builds(tmp_path, folder):
    """The wheel is built from the source distribution, which shows that nothing is missing from that."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=ROOT / folder)
    [sdist], [_] = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.whl")
    with tarfile.open(sdist) as archive:
        names = archive.getnames()
    assert any(name.endswith("stoprule/client/blocking.py") for name in names)
    assert not [name for name in names if re.search(r"/(node_modules|dist|gen|\.venv|\.tools)/", name)]
