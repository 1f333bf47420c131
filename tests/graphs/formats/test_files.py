from dataclasses import astuple, replace
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.formats.fact_lines import folded, unfolded
from pytest_rockskip.graphs.formats.notes import cleaned
from pytest_rockskip.graphs.program import (
    GET_ATTR,
    Call,
    Compiled,
    CompileEvent,
    Function,
    Group,
    Input,
    Literal,
    Node,
    Output,
    Program,
    Ref,
    TensorType,
)
from pytest_rockskip.graphs.snapshot import DETAILS, Fact, Modules, Note, Origin, Saved, in_order
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.messages import RockskipError

FORMAT_1 = formats.FIRST_PARTS
VECTOR = TensorType("f32", ("4",))
BREAK = CompileEvent("break", "print", "/project/src/model.py", 7, "forward")


def chain(layers, literals=(), saved=0):
    """Each layer takes the last one's value and one of the literals, the last of which repeats."""
    body = Function(
        (Input("a", "arg0"),), (Node("b", Call("aten.sin.default", (Ref("a"),))),), (Output(Ref("b")),)
    )
    nodes = [
        Node("body", Call(GET_ATTR, (body,))),
        Node("n0", Call("higher_order.wrap", (Ref("body"), Ref("x")))),
    ]
    for n in range(layers):
        extra = [Group("{}", (Literal(ascii(item)),)) for item in literals[min(n, len(literals) - 1) :][:1]]
        call = Call("aten.mul.Tensor", (Ref(f"n{n}"), *extra))
        nodes.append(Node(f"n{n + 1}", call, VECTOR, f"layers.{n}", place=Place("model.py", 3)))
    kept = [Output(Ref(f"n{n}"), "saved", f"n{n}") for n in range(min(saved, layers))]
    return Function((Input("x", "arg0", type=VECTOR),), tuple(nodes), (Output(Ref(f"n{layers}")), *kept))


def program(function=None, **fields):
    function = function or chain(20, saved=20)
    compiled = Compiled((("forward", function), ("post_grad", function), ("post_grad.backward", function)))
    defaults = dict(
        events=(CompileEvent("graph"), BREAK, replace(BREAK, kind="fallback")),
        facts=(Fact("compiled", "modules", "3"), Fact("number", "self.eps", "1e-06")),
        modules=Modules(3, 5, 1),
        origin=Origin("linux", "2.13.0", "rocm", "gfx1250-strict"),
    )
    return Program((compiled,), **defaults | fields)


def rendered(captured, detail="full", older_parts=None, stages=("forward", "post_grad")):
    return formats.render(captured, stages, detail, Path("/project"), older_parts)[0]


def parts_of(snapshot):
    return [astuple(replace(item, place=None)) for part in snapshot.sections for item in part.statements]


any_text = st.text(st.characters() | st.sampled_from(" =:\\u{}41\n\r\t"), max_size=8)
functions = st.builds(chain, st.integers(0, 20), st.lists(any_text, max_size=3), st.integers(0, 20))


@given(functions, st.sampled_from([None, FORMAT_1]))
def test_reading_gives_back_the_statements_that_were_built(function, older_parts):
    fresh = rendered(program(function), older_parts=older_parts)
    read = formats.parse(formats.write(fresh), "f")
    assert read == fresh
    assert parts_of(read) == parts_of(fresh)


@given(
    st.lists(st.builds(Fact, st.just("signature"), any_text, any_text), max_size=3),
    st.lists(st.builds(Note, any_text, any_text, any_text, any_text).map(cleaned), max_size=3),
    st.sampled_from(["full", "summary", "structure"]),
    st.booleans(),
)
def test_facts_and_notes_may_hold_any_text(facts, notes, detail, whole_test):
    fresh = replace(
        rendered(program(), detail), facts=in_order(facts), notes=tuple(notes), whole_test=whole_test
    )
    text = formats.write(fresh).encode().decode()
    read = formats.parse(text, "f")
    assert (read, read.notes, read.whole_test, read.origin) == (fresh, fresh.notes, whole_test, fresh.origin)
    assert len(text.splitlines()) == text.count("\n")


def test_a_read_statement_knows_its_parts_and_a_fresh_one_the_users_line():
    fresh = rendered(program())
    text = formats.write(fresh)
    made, read = (
        next(item for item in snapshot.sections[0].statements if item.name == "layers.9/mul_0")
        for snapshot in (fresh, formats.parse(text, "f"))
    )
    assert made.place == ("model.py", 3)
    assert (read.module, read.dtypes, read.reads) == ("layers.9", ["f32"], ["layers.8/mul_0"])


def test_a_graphs_text_and_ops_are_not_folded():
    _, (graph,) = formats.render(program(), ("forward",), "full")
    assert graph.ops["aten.mul.Tensor"] == graph.text.count("aten.mul.Tensor") == 20


def test_the_facts_of_many_layers_are_sorted_and_folded():
    facts = tuple(Fact("number", f"self.layers.{n}.eps", "1e-06") for n in reversed(range(40)))
    text = formats.write(rendered(program(facts=facts), "summary"))
    assert "facts:\n    number: self.layers.[0-39].eps = 1e-06\n" in text


def test_a_budget():
    assert formats.write(rendered(program(), "budget")).splitlines()[1:] == [
        "# recorded on os=linux,backend=rocm,gpu=gfx1250-strict,torch=2.13.0",
        "holds: graphs 2, breaks 1, recompiles 1, fallbacks 1, modules 2, "
        "fixtures 1, function 1, disabled 1, next calls 1",
        "detail: budget",
        "graphs: 1",
        "breaks: 1",
        "recompiles: 0",
        "frames left to eager: 1",
        "modules compiled: 3 of 5",
        "models: 1",
        "notes, not compared:",
        "    break: src/model.py: forward: print",
        "    fallback: src/model.py: forward: print",
        "",
        "# end",
    ]


@pytest.mark.parametrize(
    ("file", "noted"),
    [("/project/.venv/lib/site-packages/peft/lora.py", "peft/lora.py"), ("/home/user/other.py", "other.py")],
)
def test_a_note_holds_no_path_of_the_machine_and_is_not_compared(file, noted):
    moved = rendered(program(events=(replace(BREAK, file=file),)))
    assert moved.notes[0].file == noted
    assert moved == rendered(program(events=(replace(BREAK, cause="other words"),)))


@pytest.mark.parametrize("detail", DETAILS)
def test_a_snapshot_can_say_that_nothing_compiles(detail):
    nothing = rendered(Program((), ()), detail)
    assert nothing.graphs == 0
    assert formats.parse(formats.write(nothing), "f") == nothing


grids = st.dictionaries(
    st.tuples(*[st.integers(0, 4)] * 2), st.sampled_from(["1, 2", "out{i}", "{j}", "{i}.{j}", "0, 1, ..., 4"])
)


@given(grids)
@example({(i, j): "{j}" for i in range(4) for j in range(4)})
@example({(i, j): "{i}" for i in range(4) for j in range(4)})
@example({(i, j): "{i}.{j}" for i in range(5) for j in range(4)})
def test_facts_that_share_a_line_are_told_apart_again(grid):
    facts = [Fact("number", f"self.{i}.heads.{j}", text.format(i=i, j=j)) for (i, j), text in grid.items()]
    assert in_order(fact for line in folded(facts) for fact in unfolded(line)) == in_order(facts)


def test_only_memory_that_the_graph_makes_counts_as_saved():
    square = TensorType("f32", ("8", "8"))
    nodes = (
        Node("t", Call("aten.t.default", (Ref("w"),)), square),
        Node("copy", Call("aten._to_copy.default", (Ref("t"),)), replace(square, dtype="bf16")),
        Node("row", Call("aten.select.int", (Ref("copy"),)), TensorType("bf16", ("8",))),
        Node("rows", Call("aten.unbind.int", (Ref("copy"),)), (TensorType("bf16", ("8",)),) * 8),
    )
    saved = [
        Output(value, "saved", value.name) for value in (*map(Ref, ["w", "t", "row"]), Ref("rows", (1,)))
    ]
    captured = program(Function((Input("w", "self.w", "parameter", square),), nodes, tuple(saved)))
    assert rendered(captured).saved == Saved(1, "128")
    assert rendered(captured, older_parts={"saved": 1}).saved == Saved(4, "544")


def test_format_1_ignores_what_it_cannot_see():
    plain = program(events=(CompileEvent("graph"), BREAK), facts=())
    assert rendered(program(), older_parts=FORMAT_1) == rendered(plain, older_parts=FORMAT_1)


@pytest.mark.parametrize("old_detail", ["full", "summary", "structure"])
@pytest.mark.parametrize("new_detail", DETAILS)
def test_two_formats_are_compared_on_what_both_hold(old_detail, new_detail):
    old = rendered(program(), old_detail, FORMAT_1)
    same, changed = (rendered(program(chain(layers, saved=20)), new_detail) for layers in (20, 21))
    assert len(set(formats.in_common(old, same))) == 1
    sees_ops = {old_detail, new_detail} <= {"full", "summary"}
    assert len(set(formats.in_common(old, changed))) == 1 + sees_ops


PINNED = sorted(Path(__file__).parents[1].glob("format1/**/test_[!e]*.fx"))
texts = st.sampled_from(
    [path.read_text(encoding="utf-8") for path in PINNED]
    + [formats.write(rendered(program(), detail)) for detail in DETAILS] * 5
)


@given(texts, st.sampled_from(["\r\n", "  \n", "\n\n"]), st.sampled_from(["", "\ufeff"]))
def test_what_editors_do_makes_no_difference(text, ending, mark):
    assert formats.parse(mark + text.replace("\n", ending), "f") == formats.parse(text, "f")


@given(texts, st.data())
def test_any_truncation_is_noticed(text, data):
    with pytest.raises(RockskipError, match="truncated"):
        formats.parse(text[: data.draw(st.integers(0, len(text) - 2))], "f")


@given(texts, st.data())
def test_losing_any_line_of_content_is_an_error_or_a_difference(text, data):
    lines = [line for line in text.splitlines() if line]
    del lines[data.draw(st.integers(2, len(lines) - 1))]
    whole = formats.parse(text, "f")
    try:
        damaged = formats.parse("\n".join(lines), "f")
    except RockskipError as error:
        assert error.line
    else:
        assert (damaged, damaged.notes) != (whole, whole.notes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format 3", "format 4", "f:1: the snapshot has the newer format 4"),
        ("format 3", "format 2", "f:3: the snapshot is damaged: expected 'detail: ...'"),
        ("graphs:", "<<<<<<< HEAD\ngraphs:", "f:5: the snapshot has merge conflict markers"),
        ("graphs:", "grafs:", "f:5: the snapshot is damaged: expected 'graphs: ...'"),
        ("# rockskip", "rockskip", "f:1: not a graph snapshot"),
        ("breaks 1, ", "", "f:3: the snapshot is damaged: expected 'holds: "),
        ("self.eps = ", "self.eps ", "f:22: the snapshot is damaged: expected 'kind: subject = value'"),
        (
            "number: ",
            "nunber: ",
            "f:22: the snapshot is damaged: expected a kind of fact that the file holds",
        ),
        ("self.eps", "self.[3-1].eps", "f:22: the snapshot is damaged: expected rising indices"),
        ("self.eps", "self.[0-9999].[0-9999]", "f:22: the snapshot's facts unfold to more than"),
    ],
)
def test_damage_is_named(old, new, message):
    with pytest.raises(RockskipError) as raised:
        formats.parse(formats.write(rendered(program())).replace(old, new), "f")
    assert str(raised.value).startswith(message)


@pytest.mark.parametrize(
    ("old", "new", "unknown"),
    [
        ("graphs 2", "graphs 99", "version 99 of the part 'graphs'"),
        ("breaks 1", "breaks 1, energy 1", "version 1 of the part 'energy'"),
        ("breaks 1", "breaks 1, signature 1", "version 1 of the part 'signature'"),
        ("detail: budget", "detail: energy", "the detail 'energy'"),
    ],
)
@pytest.mark.parametrize("damage", ["{}", "<<<<<<< HEAD\n{}", "{}more"])
def test_what_a_later_release_wrote_is_not_taken_for_damage(old, new, unknown, damage):
    text = formats.write(rendered(program(), "budget")).replace(old, new)
    with pytest.raises(formats.NewerFormatError, match=f"holds {unknown}, .* upgrade pytest-rockskip"):
        formats.parse(damage.format(text), "f")
