"""The manifest lists every private name of torch's that the package uses, and a capture checks it."""

import ast
import re

import pytest
import torch
from torch._dynamo import eval_frame

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.torch_api import manifest
from tests.docs_examples import ROOT

PRIVATE = re.compile(r"torch(\.\w+)*\._[^_]")
SOURCES = [
    path for path in (ROOT / "pytest_rockskip/graphs/torch_api").rglob("*.py") if path.name != "manifest.py"
]


def names_in(source):
    """Each dotted name of torch's that the code imports, reaches through an import, or spells in a string."""
    tree, known = ast.parse(source), {"torch": "torch"}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            known |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            known[ast.unparse(node.targets[0])] = str(node.value.value)
    yield from known.values()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            yield f"{known.get(root)}.{rest}"
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.JoinedStr):
            yield "".join(
                known.get(ast.unparse(part.value), "") if hasattr(part, "conversion") else part.value
                for part in node.values
            )


def unlisted(source):
    entries = [*manifest.OPTIONAL, *(entry for names in manifest.NAMES.values() for entry in names)]
    listed = [entry.partition(" ")[0].replace(":", ".") for entry in entries]
    used = {name.replace(":", ".") for name in names_in(source) if re.fullmatch(r"[\w.:|]+", name)}

    def is_listed(name):
        # A module or class is there if a member of it is, and what is public on a listed name comes with it.
        return any(
            f"{each}.".startswith(f"{name}.") or re.fullmatch(rf"{re.escape(each)}(\.[^_]\w*)+", name)
            for each in listed
        )

    return sorted(name for name in used if PRIVATE.match(name) and not is_listed(name))


def test_it_is_complete():
    assert {path.name: names for path in SOURCES if (names := unlisted(path.read_text("utf-8")))} == {}


def test_a_name_that_is_left_out_would_be_found():
    source = "from torch._dynamo import utils\nutils.new()\ntorch._C._new\nfind('torch._dynamo.exc:New')"

    assert unlisted(source) == ["torch._C._new", "torch._dynamo.exc.New", "torch._dynamo.utils.new"]


@pytest.mark.parametrize("topic", manifest.NAMES)
def test_this_torch_has_every_name(topic):
    assert manifest.require.__wrapped__(topic) is None


@pytest.fixture
def unchecked():
    manifest.require.cache_clear()
    yield
    manifest.require.cache_clear()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"co_name": "renamed"}, "compile_wrapper is missing"),
        ({"co_varnames": ("args", "kwargs"), "co_nlocals": 2}, "compile_wrapper no longer has 'cleanups'"),
    ],
)
def test_a_changed_wrapper_is_a_clear_error_and_no_missing_fact(unchecked, monkeypatch, change, message):
    function = eval_frame._TorchDynamoContext.__call__
    stand_in = (lambda *args, **kwargs: (eval_frame._callback_from_stance, fn, self)).__code__  # noqa: F821
    stand_in = stand_in.replace(**{"co_name": "compile_wrapper", **change})
    constants = [
        stand_in if getattr(each, "co_name", "") == "compile_wrapper" else each
        for each in function.__code__.co_consts
    ]
    monkeypatch.setattr(function, "__code__", function.__code__.replace(co_consts=tuple(constants)))

    with pytest.raises(manifest.InternalsMovedError, match=message), Capture():
        pass
    with Capture(unasked=True) as around_a_test:
        pass
    with pytest.raises(
        manifest.InternalsMovedError, match=f"torch {re.escape(torch.__version__)}.*{message}"
    ):
        _ = around_a_test.program


def test_no_observer_imports_another_and_the_seam_imports_none():
    graphs = ROOT / "pytest_rockskip/graphs"
    files = [*(graphs / "observers").rglob("*.py"), *SOURCES]

    importing = [path for path in files if "graphs.observers" in path.read_text("utf-8")]

    assert importing == [graphs / "observers/__init__.py"]
