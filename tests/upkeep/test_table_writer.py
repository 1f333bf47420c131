from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.skips.table import parse_table
from pytest_rockskip.upkeep.table_writer import (
    RuleDraft,
    is_as_generated,
    render_table,
    with_mark,
    without_mark,
)


@given(st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\x1b\x7f\u2028')))
def test_any_text_stays_text(text):
    wrapped = f"<{text}>"
    written = render_table([RuleDraft([f"test_a[{text}]"], wrapped, action="xfail", error=wrapped)])
    [rule] = parse_table(written).rules
    assert (rule.patterns[0].text, rule.reason, rule.error) == (f"test_a[{text}]", wrapped, wrapped)
    assert written.replace("\n", "").isprintable()


def test_every_field_is_written():
    draft = RuleDraft(
        ["test_a", "test_b"],
        "half a pair: \ud800",
        when=[{"os": ["linux"], "gpu": ["gfx942", "gfx950"]}, {"tag": ["asan"]}],
        unless=[{"torch": [">=2.14"]}],
        action="flaky",
        issue="https://example.org",
    )
    [rule] = parse_table(render_table([draft], ["asan"])).rules
    assert str(rule.when) == "os is linux and gpu is gfx942 or gfx950; or tag is asan"
    assert (str(rule.unless), rule.reason) == ("torch is >=2.14", "half a pair: \ufffd")
    assert (rule.action, rule.issue) == ("flaky", draft.issue)


def test_the_mark_survives_white_space_and_no_edit():
    plain = render_table([RuleDraft(["test_a"], "why")])
    marked = with_mark(plain)
    assert without_mark(marked) == plain
    assert is_as_generated(marked.replace("\n", "  \n\n"))
    for edited in (plain, marked + "# mine\n", "# mine\n" + marked, marked.replace("test_a", "test_b")):
        assert not is_as_generated(edited)
