import codecs
import difflib
import textwrap
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.alignment import unified_lines
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.upkeep import conditions
from pytest_rockskip.upkeep.table_editor import TableEditor
from pytest_rockskip.upkeep.table_writer import RuleDraft, is_as_generated, render_table, with_mark

LINUX = [{"os": ["linux"]}]
TABLE = """\
# The project's table
version = 1  # format

# First
[[rule]]
tests = [
    "test_a",  # about a
    # on its own
    'test_b'  # about b, with "quotes"
]
reason = "one"  # why

# Second
[[rule]]
tests = "test_c"
when = { os = "linux" }
reason = "two"

# Third
[[rule]]
tests = ["test_d", "test_e"]
reason = "three"
# The end
"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "rockskip.toml"
    path.write_bytes(TABLE.encode())
    return path


def lifted(path, index, *patterns, where=LINUX):
    editor = TableEditor(path)
    editor.revise(editor.table.rules[index], patterns, lambda rule: conditions.lifted(rule, where))
    editor.save()
    return path.read_bytes().decode()


def test_a_lifted_pattern_moves_with_its_comment(path):
    copy = 'reason = "one"  # why\nunless = { os = "linux" }\n'
    copy = f'[[rule]]\ntests = [\n    "test_a",  # about a\n]\n{copy}\n'
    expected = TABLE.replace('    "test_a",  # about a\n', "").replace("# Second", f"{copy}# Second")
    assert lifted(path, 0, "test_a") == expected


def test_a_list_on_one_line_stays_on_it(path):
    text = lifted(path, 2, "test_e")
    assert 'tests = ["test_d"]\n' in text and 'tests = ["test_e"]\n' in text
    assert text.endswith("# The end\n")


def test_a_rule_that_applies_nowhere_goes_and_the_comments_around_it_stay(path):
    rule = '[[rule]]\ntests = "test_c"\nwhen = { os = "linux" }\nreason = "two"\n'
    assert lifted(path, 1, "test_c") == TABLE.replace(rule, "")


def test_a_rule_goes_with_its_last_platform(path):
    path.write_text(render_table([RuleDraft(["t"], "why", [{"os": ["linux", "macos"]}])]))
    assert "unless" in lifted(path, 0, "t")
    assert lifted(path, 0, "t", where=[{"os": ["macos"]}]) == "version = 1\n"


@pytest.mark.parametrize(
    "unless",
    [
        'unless = { gpu = "gfx942" }  # kept',
        'unless = [\n  { gpu = "gfx942" }  # kept\n]',
        'unless = [{ gpu = ["gfx942"] }]  # kept',
        '# kept\nunless.gpu = "gfx942"',
        '[rule.unless]\ngpu = "gfx942"  # kept',
        '[[rule.unless]]\ngpu = "gfx942"  # kept',
        'unless = { gpu = "gfx942" }\n[rule.when]\ntorch = "2"  # kept',
    ],
)
def test_any_spelling_of_unless_is_extended(path, unless):
    path.write_text(f'version = 1\n[[rule]]\ntests = ["t"]\nreason = """why\n# no comment"""\n{unless}')
    assert "# kept" in lifted(path, 0, "t")
    assert str(TableEditor(path).table.rules[0].unless) == "gpu is gfx942; or os is linux"


@pytest.mark.parametrize(
    "when",
    [
        'when = { gpu = "gfx942" }  # kept',
        'when = [\n  # kept\n  { gpu = "gfx942" },\n]',
        'when.gpu = "gfx942"  # kept',
        '[rule.when]\n# kept\ngpu = "gfx942"\n[rule.unless]\nos = "macos"',
        '[rule.unless]\nos = "macos"\n[[rule.when]]  # kept\ngpu = "gfx942"',
    ],
)
def test_any_spelling_of_when_is_rewritten(path, when):
    path.write_text(f'version = 1\n[[rule]]\ntests = ["t"]\nreason = "why"\n{when}')
    editor = TableEditor(path)
    other = conditions.condition_of([{"gpu": ["gfx950"]}])
    editor.revise(editor.table.rules[0], ["t"], lambda rule: [replace(rule, when=other)])
    editor.save()
    assert path.read_text().count("# kept") == 1
    assert TableEditor(path).table.rules[0].when == other


def test_tests_join_a_rule_that_says_the_same(path):
    editor = TableEditor(path)
    editor.add(RuleDraft(["test_new"], "one"))
    editor.save()
    expected = TABLE.replace("'test_b'", "'test_b',").replace('"quotes"\n', '"quotes"\n    "test_new",\n')
    assert path.read_text() == expected


@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_encoding_and_line_endings_stay(path, mark, encoding):
    def saved(text):
        return mark + text.replace("\n", "\r\n").encode(encoding)

    path.write_bytes(saved(TABLE))
    editor = TableEditor(path)
    editor.add(RuleDraft(["test_é"], "new", [{"tag": ["asan"]}]))
    editor.save()
    added = '\n[[rule]]\ntests = ["test_é"]\nwhen = { tag = "asan" }\nreason = "new"\n'
    assert path.read_bytes() == saved(TABLE.replace("# format\n", '# format\ntags = ["asan"]\n') + added)


def test_an_edited_table_is_hand_kept(path):
    path.write_text(with_mark(render_table([RuleDraft(["t"], "why")])))
    text = lifted(path, 0, "t")
    assert not is_as_generated(text) and "Generated" not in text


def test_a_change_by_someone_else_is_not_overwritten(path):
    editor = TableEditor(path)
    editor.add(RuleDraft(["t"], "new"))
    path.write_text("version = 1\n")
    with pytest.raises(RockskipError, match="changed while"):
        editor.save()
    assert path.read_text() == "version = 1\n"


def test_rules_in_an_inline_list_become_sections_when_edited(path):
    path.write_text(
        textwrap.dedent("""\
            # Top
            rule = [
              { tests = ["a", "b[,}]"], reason = "rule = [" }, # one
              # Two
              { tests = "c", when = { os = "linux", gpu = "*" }, reason = "two" },{tests="d",reason="three"}
            ]
            version = 1
        """)
    )
    assert TableEditor(path).diff() == []
    assert lifted(path, 2, "d") == textwrap.dedent("""\
        # Top
        version = 1

        [[rule]]
        tests = ["a", "b[,}]"]
        reason = "rule = ["  # one

        # Two
        [[rule]]
        tests = "c"
        when = { os = "linux", gpu = "*" }
        reason = "two"

        [[rule]]
        tests="d"
        reason="three"
        unless = { os = "linux" }
    """)


def test_an_empty_inline_list_makes_way_for_the_first_rule(path):
    path.write_text("version = 1\nrule = []\n")
    editor = TableEditor(path)
    editor.add(RuleDraft(["t"], "new"))
    editor.save()
    assert path.read_text() == render_table([RuleDraft(["t"], "new")])


def test_an_edit_that_would_not_load_is_not_written(path):
    text = textwrap.dedent("""\
        version = 1
        [[rule]]
        tests = ["a" # the comma is on the next line
        , "b"]
        reason = "why"
    """)
    path.write_text(text)
    with pytest.raises(RockskipError, match="cannot edit"):
        lifted(path, 0, "a")
    assert path.read_text() == text


ITEMS = ['"t{}"', "'t{}[#]'", '"t{}[\\", {{}}]"', '"""t{}"""', "'''t{}[']'''"]
GAPS = [",", ", ", " ,\n", ",\n  ", ",  # it's [x]\n  ", ',\n  # "y",\n\t']


@given(
    st.lists(st.tuples(st.sampled_from(ITEMS), st.sampled_from(GAPS), st.booleans()), min_size=1, max_size=6)
)
def test_any_layout_of_a_list_can_be_split(tmp_path_factory, entries):
    path = tmp_path_factory.getbasetemp() / "layout.toml"
    listed = "".join(item.format(number) + gap for number, (item, gap, _) in enumerate(entries))
    path.write_text(f'version = 1\n[[rule]]\ntests = [{listed}]\nreason = "why"\n')
    patterns = [pattern.text for pattern in TableEditor(path).table.rules[0].patterns]
    chosen = [pattern for pattern, entry in zip(patterns, entries, strict=True) if entry[2]]
    assert lifted(path, 0, *chosen).count("# ") >= listed.count("# ")
    after = {p.text: bool(r.unless.alternatives) for r in TableEditor(path).table.rules for p in r.patterns}
    assert after == {pattern: pattern in chosen for pattern in patterns}


@pytest.mark.parametrize("is_last", [False, True])
def test_the_platforms_stay_wherever_they_stand(tmp_path, is_last):
    platforms, rule = '[platforms]\nmi300 = "gpu=gfx942"\n', '[[rule]]\ntests = ["a"]\nreason = "r"\n'
    path = tmp_path / "t.toml"
    path.write_text("version = 1\n" + (rule + platforms if is_last else platforms + rule))
    editor = TableEditor(path)
    editor.revise(editor.table.rules[0], ["a"], lambda _: [])
    editor.add(RuleDraft(["b"], "r", [{"backend": ["mlu"], "tag": ["asan"]}]))
    editor.save()
    table = TableEditor(path).table
    assert ([entry.name for entry in table.platforms], table.tags, table.backends) == (
        ["mi300"],
        {"asan"},
        {"mlu"},
    )
    assert [pattern.text for rule in table.rules for pattern in rule.patterns] == ["b"]


def changed(path, text, change, *patterns):
    path.write_text(f"version = 1\n[[rule]]\n{textwrap.dedent(text)}")
    editor = TableEditor(path)
    editor.revise(editor.table.rules[0], patterns or ["t"], change)
    editor.save()
    return path.read_text().removeprefix("version = 1\n[[rule]]\n")


def test_a_heading_in_a_list_follows_its_tests(path):
    assert lifted(path, 0, "test_b").count("    # on its own\n    'test_b',  # about b") == 1


def test_new_fields_take_their_usual_places_and_the_comments_stay(path):
    before = """\
        tests = "t"  # the test
          error = [
            "aten.* fails",  # bug 12
          ]
          reason = "why"
        [rule.when]
        os = "linux"
    """
    fields = {"action": "xfail", "error": ("aten.svd fails",), "at": ("svd(x)",), "within": 0.5}
    assert changed(path, before, lambda rule: [replace(rule, **fields)]) == textwrap.dedent("""\
        # bug 12
        tests = "t"  # the test
          action = "xfail"
          error = [
            "aten.svd fails",
          ]
          at = "svd(x)"
          within = 0.5
          reason = "why"
        [rule.when]
        os = "linux"
    """)


def test_an_error_moves_to_a_copy_with_its_comment(path):
    def split(rule):
        return [replace(rule, error=("a",)), *conditions.lifted(replace(rule, error=("b",)), LINUX)]

    rule = 'tests = ["t"]\nerror = [\n{}]\nreason = "why"\n'
    a, b = '  "a",  # first\n', '  "b",  # second\n'
    after = changed(path, rule.format(a + b), split)
    assert after == f'{rule.format(a)}\n[[rule]]\n{rule.format(b)}unless = {{ os = "linux" }}\n'


def test_copies_for_the_same_tests_and_platforms_share_their_errors(path):
    rule = '[[rule]]\ntests = ["t"]\nerror = ["{}"]\nreason = "why"\n'
    path.write_text(f"version = 1\n{rule.format('a')}{rule.format('b')}")
    lifted(path, 0, "t")
    lifted(path, 1, "t")
    assert [rule.error for rule in TableEditor(path).table.rules] == [("a", "b")]


def missing(test, op, **fields):
    error = f"NotImplementedError: no kernel for aten::{op}"
    return replace(RuleDraft([test], error, LINUX, action="xfail", error=(error,), within=1.0), **fields)


@pytest.mark.parametrize(
    ("fields", "is_joined"),
    [
        ({}, True),
        ({"within": 0.1}, True),
        ({"within": 0.05}, False),
        ({"within": 2.0}, False),
        ({"at": ("f(x)",)}, False),
        ({"when": [{"os": ["macos"]}]}, False),
        ({"error": ("OSError: the driver is absent",)}, False),
    ],
)
def test_a_failure_joins_the_rule_for_its_cause_but_never_loosens_its_bound(path, fields, is_joined):
    path.write_text(render_table([missing("a", "svd")]))
    editor = TableEditor(path)
    editor.add(missing("b", "fft", **fields))
    first = editor.edited().rules[0]
    assert (len(first.patterns), len(first.errors), first.within) == (1 + is_joined, 1 + is_joined, 1.0)
    assert ("svd" in first.reason) != is_joined


def test_edits_can_build_on_each_other(path):
    editor = TableEditor(path)
    editor.add(RuleDraft(["t"], "new", [{"tag": ["asan"]}]))
    editor.build_on_edits()
    editor.revise(editor.table.rules[-1], ["t"], lambda rule: [replace(rule, reason="newer")])
    assert [line for line in editor.diff() if "new" in line or "tags" in line] == [
        '+tags = ["asan"]',
        '+reason = "newer"',
    ]


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=30))
def test_the_diff_has_the_usual_form(choices):
    old, new = ([str(n) for n, pair in enumerate(choices) if pair[side]] for side in (0, 1))
    assert list(unified_lines(old, new, "t")) == list(difflib.unified_diff(old, new, "t", "t", lineterm=""))
