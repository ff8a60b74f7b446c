"""The files that commands read and write: limits, arbitrary contents, and who may read them."""

import json
import os
import random
import stat
import tomllib

import pytest
from typer.testing import CliRunner

from stoprule.cli.main import app
from stoprule.cli.options.experiment_options import ExperimentFlags
from stoprule.client import InvalidArgumentError, NotFoundError, ResourceExhaustedError
from stoprule.server.auth.tokens import Tokens
from stoprule.wire.files import read_toml
from stoprule.wire.json_limits import MAX_DEPTH, JsonLimits
from tests.support.embedded import SETTINGS
from tests.support.mutations import mutated
from tests.support.servers import stoprule

EXCESSES = {
    "16 levels": ["a = " + "[" * 600 + "]" * 600, "a = " + "{b = " * 600, "a" + ".a" * 50_000 + " = 1"],
    "256 characters": ["seed = " + "9" * 5_000, "window = 0x" + "f" * 5_000],
    "300,000": ["".join(f"[t{number}.a.a.a]\n" for number in range(80_000))],
    "16 MiB": ["#" * (2**24 + 1)],
}
EXPERIMENT = {
    "arms": '["old", "new"]',
    "control": '"old"',
    "tolerance": "0.01",
    "window": '"1d"',
    "missing": "0",
    "labels": '{team = "shop"}',
}
TOKEN = {"token": '"a-secret-of-some-length"', "scopes": '["read"]', "prefix": '"shop/"'}
VALUES = [
    "0",
    "-1",
    "2",
    "0.5",
    "nan",
    "inf",
    "1e400",
    "9" * 250,
    "0x" + "f" * 250,
    "true",
    '""',
    '"a"',
    '"old"',
    '"1h"',
]
VALUES += [
    r'"\u0000"',
    "[]",
    "[[]]",
    '["a", 1]',
    "[{}]",
    "{}",
    "{old = 1}",
    "{old = nan}",
    "{a = {b = []}}",
    "07:32:00",
]
VALUES += ["0001-01-01", "9999-12-31T23:59:59-23:59", '"' + "9" * 5_000 + 'd"', '"a=b,c"', '["a=b"]', "{old = 1e308}"]
SPLINTERS = [b"[", b"]]", b'"""', b"'", b"\\", b"\n", b"\r", b"#", b".", b"=", b"\xff", b"\0", b"[" * 600, b"9" * 5_000]


def arbitrary_toml(rng, table, keys):
    table = table | {rng.choice(keys): rng.choice(VALUES) for _ in range(rng.choice([0, 1, 1, 2]))}
    text = "".join(f"{key} = {value}\n" for key, value in table.items()).encode()
    return mutated(rng, text, SPLINTERS) if rng.random() < 0.3 else text


@pytest.mark.parametrize("limit", EXCESSES)
def test_toml_past_a_limit_is_refused_by_both_readers(cli, tmp_path, limit):
    for text in EXCESSES[limit]:
        (file := tmp_path / "file.toml").write_text(text)
        assert limit in cli.error("create --file", file)
        with pytest.raises(InvalidArgumentError, match=limit):
            Tokens(file)


def test_the_widest_experiment_and_marks_in_text_are_within_the_limits(tmp_path):
    marks = "[{." * 100 + "9" * 300
    lines = [f"arms = {json.dumps([f'a{arm}' for arm in range(20_000)])}", f'# {marks} "', f"a = '{marks}\\'"]
    lines += [f'b = "\\"{marks}"', f'c = """\n"" {marks}""""', f"d = QQQ\n'' {marks}QQQ'".replace("Q", "'")]
    lines += [f"{key}.a{arm} = 0.5" for key in ("weights", "floors", "caps") for arm in range(20_000)]
    (file := tmp_path / "file.toml").write_text(text := "\n".join(lines))
    assert read_toml("file", file) == tomllib.loads(text)


def test_arbitrary_toml_is_an_experiment_or_one_line_of_error(cli, client, tmp_path, name, request):
    rng, file, codes = random.Random(1), tmp_path / "file.toml", set()
    keys = sorted(set(ExperimentFlags.__struct_fields__) - {"name"})
    for _ in range(40 * request.config.getoption("--sequences")):
        file.write_bytes(text := arbitrary_toml(rng, EXPERIMENT, keys))
        run = CliRunner().invoke(app, ["create", name, "--file", str(file)], env=cli.env)
        assert run.exception is None or isinstance(run.exception, SystemExit), text
        codes.add(run.exit_code)
        if run.exit_code:
            assert (len(run.stderr.splitlines()), "hit a bug" in run.stderr) == (1, False), text
            with pytest.raises(NotFoundError):
                client.experiment(name)
        else:
            client.delete(name)
    assert codes >= {0, 1}


def test_arbitrary_toml_is_tokens_or_an_error_that_quotes_none(tmp_path):
    rng, file, errors = random.Random(1), tmp_path / "file.toml", []
    for _ in range(1_000):
        file.write_bytes(b"[[tokens]]\n" + arbitrary_toml(rng, TOKEN, [*TOKEN, "tokens", "other"]))
        try:
            Tokens(file)
        except InvalidArgumentError as error:
            errors.append(str(error))
    assert 300 < len(errors) < 900
    assert "a-secret" not in "".join(errors)


def test_json_has_the_same_shape_however_it_is_cut_into_pieces():
    def check(text, most_values):
        limits, size = JsonLimits("file", most_values), rng.randint(1, 9)
        for start in range(0, len(text), size):
            limits.check(text[start : start + size].encode())

    rng = random.Random(1)
    for _ in range(100):
        value = []
        for _ in range(MAX_DEPTH - 1):
            value = ["".join(rng.choices('\\"[]{},é', k=5)), value]
        check(text := json.dumps(value), 2 * MAX_DEPTH - 1)
        with pytest.raises(ResourceExhaustedError):
            check(text, 2 * MAX_DEPTH - 2)
        with pytest.raises(InvalidArgumentError):
            check(f"[{text}]", 1_000)


@pytest.mark.faults
def test_huge_and_endless_files_are_refused_under_a_cap_on_memory(tmp_path, server):
    capped = ["sh", "-c", f'ulimit -d {2**19} && exec "$@"', "sh"]  # In KiB.
    with (huge := tmp_path / "huge").open("wb") as file:
        file.truncate(2**31)
    (nested := tmp_path / "nested").write_bytes(b'{"epochs": [' + (b"[" * 400 + b"]" * 400 + b",") * 80_000)
    serve = ["serve", "--db", tmp_path / "store.db", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    commands = {
        ("verify", huge): "1,024 MiB",
        ("verify", nested): "32 levels",
        ("verify", "/dev/zero"): "not UTF-8",
        ("create", "--address", server.address, "--file", huge): "16 MiB",
        (*serve, "--tokens", huge): "16 MiB",
        (*serve, "--tls-cert", huge, "--tls-key", huge): "16 MiB",
    }
    for command, limit in commands.items():
        run = stoprule(*command, under=capped)
        assert (run.returncode, len(run.stderr.splitlines()), limit in run.stderr) == (1, 1, True), run.stderr


def test_only_its_owner_can_read_an_export_of_pulls(cli, client, tmp_path, name):
    client.create(name, **SETTINGS).next("ann")
    (old := tmp_path / "old.csv").write_text("left over\n" * 1_000)
    old.chmod(0o644)
    usual = os.umask(0o022)
    try:
        for file in (old, tmp_path / "new.csv"):
            cli("export --pulls", name, "-o", file)
            assert (stat.S_IMODE(file.stat().st_mode), len(file.read_text().splitlines())) == (0o600, 2)
    finally:
        os.umask(usual)
