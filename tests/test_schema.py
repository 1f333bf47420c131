"""The JSON Schema accepts and refuses what the table loader does."""

import json
from importlib.resources import files

import pytest

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.gpus import FAMILIES
from pytest_rockskip.platform.keys import BACKENDS, SYSTEMS
from pytest_rockskip.skips.rule import ACTIONS, FIELDS
from pytest_rockskip.skips.table import BUNDLED_PATH, parse_table
from pytest_rockskip.skips.toml_lines import load_toml
from tests.schema import with_conditions

jsonschema = pytest.importorskip("jsonschema")

SCHEMA = json.loads(files("pytest_rockskip").joinpath("rockskip.schema.json").read_text(encoding="utf-8"))
HEAD = 'version = 1\ntags = ["asan", "py3.13+x"]\n[[rule]]\n'
RULE = f'{HEAD}tests = ["test_a"]\nreason = "why"\n'
VALUES = {
    "os": [*SYSTEMS, "Linux", "win", ""],
    "backend": [*BACKENDS, "ROCm", "two words"],
    "gpu_count": [8, "8", "<2", ">=2, <8", "two", 1.5, True, -1, "2,8"],
    "machine": ["aarch64", "AMD64", "sparc"],
    "gpu": [
        *FAMILIES,
        "GFX110x",
        "gfx90a",
        "gfx1300",
        "sm_90a",
        "gfx11*",
        "*",
        "gfx942:xnack-",
        "gfx120",
        "gfx11X",
        "mi300",
        "gfx1250-strict",
        "bmg",
        "<sm_90",
        ">=sm_80,<sm_90",
        "<gfx942",
        "mi*",
    ],
    "torch": [
        "2.13",
        "2.13.0a0",
        ">=2.12, <2.14",
        "==2.13.*",
        "~=2.12",
        "=2.13",
        "latest",
        ">=2.12 <2.14",
        2.13,
    ],
    "tag": ["asan", "ASAN", "a b"],
}
TABLES = [
    *(
        f"{RULE}when = {{ {key} = {json.dumps(value)} }}"
        for key, values in VALUES.items()
        for value in values
    ),
    *(f'{RULE}action = "{action}"' for action in (*ACTIONS, "Skip", "fail")),
    *(
        f"{RULE}{key} = {value}"
        for key in ("when", "unless")
        for value in (
            "{}",
            "[]",
            '"linux"',
            '[{ os = "linux" }, { rocm = ["7", "6.4"] }]',
            "{ os = [] }",
            '{ arch = "x" }',
            '{ backend = "npu", gpu = "ascend910*" }',
            '{ packages = { triton = "<3.5" } }',
            "{ packages = { triton = 3 } }",
            "{ packages = {} }",
        )
    ),
    *(f"{RULE}expires = {value}" for value in ("2027-03-01", '"2027-03-01"', '"soon"', "2027")),
    *(
        f"{RULE}{line}"
        for line in (
            "audit = false",
            'audit = "no"',
            'error = "x"',
            'error = " "',
            "issue = 12",
            'os = "linux"',
        )
    ),
    *(
        f'{HEAD}reason = "why"\n{line}'
        for line in ("", 'tests = "test_a"', "tests = []", "tests = [1]", 'tests = [""]')
    ),
    f'{HEAD}tests = ["test_a"]',
    "",
    "version = 1",
    "version = 2",
    'version = "1"',
    "version = 1\nrules = []",
    'version = 1\ntags = "asan"',
    "version = 1\n[rule]",
    'version = 1\nbackends = ["mlu"]\n[platforms]\nmlu = "backend=mlu"',
    "version = 1\n[platforms]\nmi300 = 3",
    BUNDLED_PATH.read_text(encoding="utf-8"),
]


def loads(text):
    try:
        parse_table(text)
    except RockskipError:
        return False
    return True


def test_the_schema_agrees_with_the_loader():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    validator = jsonschema.Draft7Validator(SCHEMA)
    assert [text for text in TABLES if validator.is_valid(load_toml(text, "t")[0]) != loads(text)] == []
    assert set(map(loads, TABLES)) == {True, False}


def test_the_schema_offers_every_field_and_key():
    assert tuple(SCHEMA["definitions"]["rule"]["properties"]) == FIELDS
    assert with_conditions(SCHEMA) == SCHEMA, "run: python -m tests.schema"
