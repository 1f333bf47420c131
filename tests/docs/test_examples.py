"""What the README and the pages on graph snapshots show. Other pages are tested beside their code."""

import re
import shutil

import pytest

from tests.docs_examples import ROOT, blocks

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_quickstart_shows_both_halves(pytester):
    shutil.copytree(ROOT / "docs/examples/quickstart", pytester.path, dirs_exist_ok=True)
    result = pytester.runpytest_subprocess("--rockskip-platform=backend=cpu")

    result.assert_outcomes(passed=1, skipped=2)
    result.stdout.fnmatch_lines(["1 snapshot passed*", "SKIPPED*needs a CUDA or ROCm device*rockskip.toml:3"])


def test_the_readme_shows_the_miscompile_that_the_page_on_parity_is_tested_with():
    assert blocks("README.md", "python") == blocks("docs/parity.md", "python")[:1]
    shown = [line for line in blocks("README.md", "text")[0].splitlines() if line != "..."]
    assert [line for line in blocks("docs/parity.md", "text")[0].splitlines() if line in shown] == shown


def test_the_readme_lists_every_page():
    listed = re.findall(
        r"\]\(([\w/-]+\.md)\)", PAGES[0].read_text(encoding="utf-8").partition("## Manual")[2]
    )
    assert {ROOT / name for name in listed} == set(PAGES[1:])


@pytest.mark.slow
def test_the_snapshot_examples(pytester):
    pages = {f"test_page{n}": code for n, code in enumerate(blocks("docs/graph-snapshots.md", "python"))}
    pytester.makepyfile(**pages)
    pytester.makepyfile(
        test_format="""
        import torch

        def test_sin(graph_snapshot):
            x = torch.ones(4, requires_grad=True)
            graph_snapshot.check(lambda x: x.sin(), (x,), stages=("forward",))
        """
    )
    recorded = pytester.path / "snapshots/test_format/test_sin.torch2.13-cpu.fx"
    recorded.parent.mkdir(parents=True)
    recorded.write_text(blocks("docs/snapshot-format.md", "fx")[0])

    result = pytester.runpytest_subprocess("--snapshot-update")
    result.assert_outcomes(passed=6)
    result.stdout.no_fnmatch_line("wrote*test_sin*")
    mixin_files = sorted(path.name.partition(".torch")[0] for path in pytester.path.glob("*/test_page2/*.fx"))
    assert mixin_files == ["TestRelu.test_graph", "TestTanh.test_graph"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
