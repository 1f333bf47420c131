import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.graphs.formats.folding import fold, unfold
from pytest_rockskip.messages import RockskipError


def unfolded(lines):
    return [text for _, text in unfold(list(enumerate(lines, 1)), "f")]


def layer(n, activation="relu"):
    return [
        f"    layers.{n}.fc/mm_0 = mm(layers.{n - 1}/add_0, self.layers.{n}.fc.weight)",
        f"    layers.{n}/{activation}_0 = {activation}(layers.{n}.fc/mm_0, {{'eps': 1e-06}})",
        f"    bw.add_{2 * n + 5} = add(bw.add_{2 * n + 3}, layers.0/mask_0)",
        f"    layers.{n}/add_0 = add(layers.{n - 1}/add_0, layers.{n}/{activation}_0)",
    ]


def layers(indices, activation=lambda n: "relu"):
    return [line for n in indices for line in layer(n, activation(n))]


def loops_in(lines):
    return [line for line in lines if line.startswith(("for ", "end "))]


def test_a_run_of_layers_is_written_once():
    assert fold(layers(range(1, 13))) == [
        "for i in 1..12:",
        "    layers.{i}.fc/mm_0 = mm(layers.{i-1}/add_0, self.layers.{i}.fc.weight)",
        "    layers.{i}/relu_0 = relu(layers.{i}.fc/mm_0, {{'eps': 1e-06}})",
        "    bw.add_{2*i+5} = add(bw.add_{2*i+3}, layers.0/mask_0)",
        "    layers.{i}/add_0 = add(layers.{i-1}/add_0, layers.{i}/relu_0)",
        "end i",
    ]


def test_backward_counts_down():
    lines = [f"    layers.{n}/bw.t_0 = t(bw.add_{60 - 3 * n})" for n in range(20, 0, -1)]
    assert fold(lines) == ["for i in 20..1:", "    layers.{i}/bw.t_0 = t(bw.add_{60-3*i})", "end i"]


def test_an_odd_layer_stands_between_two_loops():
    folded = fold(layers(range(1, 17), lambda n: "tanh" if n == 8 else "relu"))
    assert loops_in(folded) == ["for i in 1..7:", "end i", "for i in 9..16:", "end i"]
    assert folded[6:10] == layer(8, "tanh")


def test_a_loop_starts_where_a_layer_does():
    lines = layers(range(1, 13))
    lines[0] = "    layers.1.fc/mm_0 = mm(arg0, self.layers.1.fc.weight)"
    assert fold(lines)[:5] == [*lines[:4], "for i in 2..12:"]


def test_layers_that_alternate_are_folded_in_pairs():
    folded = fold(layers(range(2, 18), lambda n: "tanh" if n % 2 else "relu"))
    assert loops_in(folded) == ["for i in 1..8:", "end i"]
    assert folded[1].startswith("    layers.{2*i}.fc") and folded[5].startswith("    layers.{2*i+1}.fc")


def test_the_experts_of_a_layer_are_a_loop_within_its_loop():
    lines = []
    for n in range(5):
        lines.append(f"    layers.{n}/gate_0 = gate()")
        lines += [f"    layers.{n}.experts.{m}/mm_0 = mm(add_{30 * n + m})" for m in range(30)]
    assert fold(lines) == [
        "for i in 0..4:",
        "    layers.{i}/gate_0 = gate()",
        "for j in 0..29:",
        "    layers.{i}.experts.{j}/mm_0 = mm(add_{30*i+j})",
        "end j",
        "end i",
    ]


def test_a_few_lines_stay_as_they_are():
    lines = [f"    arg{n} = input()" for n in range(8)]
    assert fold(lines) == lines


words = st.sampled_from(
    ["", ".", "/", "-", "{", "}", "{i}", "{{", "0", "00", "a", " ", "\u0663", "9" * 12, "{}"]
)
patterns = st.lists(st.tuples(words, st.integers(0, 40), st.integers(-3, 3), st.integers(-2, 2)), max_size=3)


@st.composite
def runs(draw):
    """Nested repeats, in which a line here and there is lost or is another."""
    before, within = draw(st.lists(patterns, max_size=4)), draw(st.lists(patterns, max_size=3))
    inner_rounds = draw(st.sampled_from([0, 1, 3, 14]))
    lines = [
        "    x" + "".join(f"{word}{start + i * outer + j * inner}" for word, start, outer, inner in pattern)
        for i in range(draw(st.integers(1, 15)))
        for j, pattern in [
            *((0, item) for item in before),
            *((j, p) for j in range(inner_rounds) for p in within),
        ]
    ]
    for at in draw(st.lists(st.integers(0, len(lines)), max_size=2)):
        lines[at : at + 1] = draw(st.sampled_from([[], ["def f{1}():"], ["    for i in 1..3:"]]))
    return lines


@given(st.lists(runs(), max_size=3))
def test_unfolding_gives_back_every_line(parts):
    lines = [line for part in parts for line in part]
    folded = fold(lines)
    assert unfolded(folded) == lines
    assert len(folded) <= len(lines)


def test_an_unfolded_line_keeps_its_number_in_the_file():
    lines = [(7, "for i in 2..1:"), (9, "    x{i}"), (10, "end i"), (11, "# end")]
    assert unfold(lines, "f") == [(9, "    x2"), (9, "    x1"), (11, "# end")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("for i in 1..3:|    x|# end", "f:3: .*expected statements and 'end i' for the loop of line 1"),
        ("    x|end i", "f:2: .*expected a 'for' line"),
        ("for i in 1..3:|end i", "f:2: .*expected statements"),
        ("for i in 1..3:|for i in 1..3:", "f:2: .*with j and then k"),
        ("for i in 1..n:", "f:1: .*expected 'for i in N..M:'"),
        ("for i in 1..3:|    x{j}|end i", "f:2: .*a sum such as"),
        ("for i in 1..3:|    x{i|end i", "f:2: .*a sum such as"),
        ("for i in 1..3:|    x{i.real}|end i", "f:2: .*a sum such as"),
        ("for i in 0..999999999:|    x|end i", "f:1: .*more than 2,000,000 lines or 256 MB"),
        ("for i in 0..1999:|for j in 0..1999:|    x|end j|end i", "f:2: .*more than 2,000,000 lines"),
        (f"for i in 0..999999:|    {'x' * 300}|end i", "f:1: .*or 256 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_loop_names_its_line(text, message):
    with pytest.raises(RockskipError, match=message):
        unfolded(text.split("|"))
