from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pytest_rockskip.report import job_summary
from pytest_rockskip.report.changes import Command, SnapshotChange
from pytest_rockskip.report.job_summary import render_job_summary
from tests.graphs.diff.samples import chain, mlp, snapshot
from tests.report.samples import MARKUP, entry, review, rule


def structure(markdown):
    tokens = MarkdownIt().enable("table").parse(markdown)
    return [(token.type, [child.type for child in token.children or ()]) for token in tokens]


def test_it_holds_each_change_once_with_its_tests_and_diff():
    text = render_job_summary(review(entry("test_a"), entry("test_b"), items=[rule("No kernel")]))
    assert text.count("#### `+2 aten.gelu.default, -2 aten.silu.default; first in layers.0.act`") == 1
    assert "- failed: `test_b` on `os=linux,backend=cpu,torch=2.13.0`" in text
    assert '\n+    layers.0.act/gelu_0: "f32[4, 8]"' in text
    assert "- skip: `No kernel`" in text


@settings(max_examples=40)
@given(st.text("`<>&*_[]()|#!\\~ \n\r\x1b\ud800a", min_size=1))
@example(MARKUP)
def test_users_text_never_changes_the_structure(text):
    def summary(text):
        changed = entry(text, new=mlp(scale=text.replace("\n", "")))
        return render_job_summary(review(changed, items=[rule(text, issue=text)]))

    assert structure(summary(text).encode().decode()) == structure(summary("plain"))


@pytest.mark.parametrize(
    ("issue", "links"),
    [
        ("https://example.org/1?a=b#c", ["https://example.org/1?a=b#c"]),
        ("https://example.org/a)![b](c", ["https://example.org/a%29!%5Bb%5D%28c"]),
        ("javascript:alert(1)", []),
        ("//example.org", []),
    ],
)
def test_only_web_addresses_are_links(issue, links):
    tokens = MarkdownIt().parse(render_job_summary(review(items=[rule("why", issue)])))
    inline = [child for token in tokens for child in token.children or ()]
    assert [token.attrs["href"] for token in inline if token.type == "link_open"] == links


@pytest.mark.parametrize(("limit", "headlines"), [(12_000, range(40, 41)), (4_000, range(1, 40))])
def test_diffs_give_way_before_summaries_to_fit_the_limit(monkeypatch, limit, headlines):
    monkeypatch.setattr(job_summary, "MAX_BYTES", limit)
    entries = [entry(f"test_\N{SNOWMAN}{n}", chain("sin"), chain(f"op{n}")) for n in range(40)]
    text = render_job_summary(review(*entries, items=[rule("\N{SNOWMAN}" * 50)] * 100))
    assert len(text.encode()) <= limit
    assert text.count("#### `+1") in headlines
    assert "only the first" in text
    assert text.count("<details>") == text.count("</details>")
    assert text.endswith("left out to fit GitHub's limit.\n")


def test_long_lines_cannot_break_githubs_limit():
    long = "\N{GRINNING FACE}" * 500
    entries = [entry(f"{n}{long}", chain("sin"), chain(f"op{n}")) for n in range(600)]
    assert len(render_job_summary(review(*entries, items=[rule(long)] * 600)).encode()) < 1024 * 1024


def test_a_command_says_so_if_its_diff_was_cut():
    def purpose(ops):
        contents = review(entry("test_a", chain("sin"), chain(*(f"op{n}" for n in range(ops)))))
        group = replace(contents.groups[0], commands=(Command("To accept it", ("pytest",)),))
        return (
            render_job_summary(replace(contents, groups=[group])).partition("To accept it")[2].split(":")[0]
        )

    assert purpose(10) == ""
    assert purpose(100) == ", with 27 lines that this summary leaves out"


def test_a_stage_that_only_one_test_has_changed_is_shown():
    def staged(name, later):
        old, new = (
            snapshot({"dynamo": chain(op), "forward": chain(op, *more)})
            for op, more in (("sin", ()), ("cos", later))
        )
        return SnapshotChange(name, "failed", old, new)

    text = render_job_summary(review(staged("a", ()), staged("b<i>", ("clone",))))
    assert "aten.clone.default(cos_0)" in text.split("<summary>forward of b&lt;i&gt;</summary>")[1]
