"""Snapshots hold no secret, and still tell one from another. All of these are made up."""

from dataclasses import replace
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip import secrecy
from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.formats.notes import without_values
from pytest_rockskip.graphs.program import (
    Call,
    Compiled,
    CompileEvent,
    Function,
    GeneratedCode,
    Input,
    Literal,
    Node,
    Output,
    Program,
    Ref,
)
from pytest_rockskip.graphs.snapshot import Fact

STAGES = ("forward", "inductor")
PASSWORD = "zebra-crößing 7"


@pytest.fixture(autouse=True)
def no_secrets_yet(monkeypatch):
    monkeypatch.setattr(secrecy, "_seen_values", set())


def holding(text):
    """A program with the text in each place that can hold the user's."""
    label = quote(text, safe="").replace("-", "%2D").replace(".", "%2E")
    node = Node("n", Call("lib.fetch.default", (Ref("x"), Literal(ascii(text)))), scope=f"heads.{label}")
    function = Function((Input("x", f"arg0.{label}"),), (node,), (Output(Ref("n")),))
    code = GeneratedCode("forward", f"def call(args):\n    torch.ops.lib.fetch.default(x, {text!r})", {})
    facts = (
        Fact("result", f"result.{label}", f"dict of {label}"),
        Fact("signature", "arg1", f"defaults to {text!a}"),
    )
    events = (CompileEvent("graph"), CompileEvent("recompile", f"key == {text!r}", "/p/model.py", 1, "run"))
    return formats.render(
        Program((Compiled((("forward", function),), (code,)),), events, facts), STAGES, "full"
    )[0]


@pytest.mark.parametrize(
    "secret",
    [
        PASSWORD,
        "https://ci:zebra@example.org/a",
        "hf_" + "zebra" * 7,
        "/home/zebra/data",
        r"C:\Users\zebra\data",
    ],
)
def test_compared_text_gets_a_digest(monkeypatch, secret):
    monkeypatch.setenv("SERVICE_PASSWORD", PASSWORD)
    text = formats.write(holding(secret))

    assert "zebra" not in text
    assert formats.same(formats.parse(text, "f"), holding(secret))
    assert not formats.same(formats.parse(text, "f"), holding(secret + "2"))


def test_it_makes_no_difference_where_the_variable_is_set(monkeypatch):
    plain, plain_file = holding(PASSWORD), formats.write(holding(PASSWORD))
    monkeypatch.setenv("SERVICE_PASSWORD", PASSWORD)
    hidden = holding(PASSWORD)

    assert "zebra" in plain_file
    assert formats.parse(plain_file, "f") == hidden
    assert formats.same(hidden, plain) and formats.same(plain, hidden)
    assert not formats.same(hidden, holding("something else"))


@given(st.text(), st.text())
def test_any_returned_string_is_a_digest(one, other):
    def returning(text):
        program = replace(Program((), ()), facts=(Fact("result", "result", repr(f"zebra{text}")),))
        return formats.render(program, STAGES, "summary")[0]

    text = formats.write(returning(one))
    assert "zebra" not in text
    assert formats.same(formats.parse(text, "f"), returning(other)) == (one == other)


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("key == 'zebra'", "key == '...'"),
        ("names == (\"zebra's\", b'zebra')", "names == ('...', '...')"),
        ("key == 'zebra, cut shor", "key == '...'"),
        ("cache['zebra'] == 'zebra'", "cache['...'] == '...'"),
        ("tensor 'batch['a zebra']' size mismatch", "tensor 'batch['...']' size mismatch"),
        ("User-inserted graph break. Message: zebra", "User-inserted graph break. Message: ..."),
        ("User-inserted graph break. Message: None", None),
        ("tensor 'self._modules['fc']._parameters['weight']' dtype mismatch", None),
        ("Dynamo doesn't trace `print` with argument types ['str', 'int'], so it's skipped", None),
        ("backend='inductor' raised: expected <class 'torch.Tensor'>", None),
    ],
)
def test_a_note_keeps_torchs_words_and_drops_the_users_strings(cause, expected):
    assert without_values(cause) == without_values(expected or cause) == (expected or cause)
