"""What the README and the pages on graph snapshots show. Other pages are tested beside their code."""

import re
import shutil

import pytest

from tests.docs_examples import ROOT, blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_quickstart_shows_both_halves(pytester):
    shutil.copytree(ROOT / "docs/examples/quickstart", pytester.path, dirs_exist_ok=True)
    result = pytester.runpytest_subprocess("--rockskip-platform=backend=cpu")

    result.assert_outcomes(passed=1, skipped=2)
    result.stdout.fnmatch_lines(["1 snapshot passed*", "SKIPPED*needs a CUDA or ROCm device*rockskip.toml:3"])


def test_the_readmes_table(pytester):
    pytester.makefile(".toml", rockskip=blocks("README.md", "toml")[0])
    pytester.makepyfile(test_conv="def test_depthwise_3d(): raise RuntimeError('miopenStatusUnknownError')")

    pytester.runpytest("--rockskip-platform=os=windows,gpu=gfx1100").assert_outcomes(xfailed=1)
    pytester.runpytest("--rockskip-platform=os=linux,gpu=gfx1100").assert_outcomes(failed=1)


def test_the_snapshot_examples(pytester):
    (example,) = blocks("README.md", "python")
    pages = {f"test_page{n}": code for n, code in enumerate(blocks("docs/graph-snapshots.md", "python"))}
    pytester.makepyfile(test_block=example, **pages)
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
    result.assert_outcomes(passed=7)
    result.stdout.no_fnmatch_line("wrote*test_sin*")
    mixin_files = sorted(path.name.partition(".torch")[0] for path in pytester.path.glob("*/test_page2/*.fx"))
    assert mixin_files == ["TestRelu.test_graph", "TestTanh.test_graph"]

    pytester.makepyfile(test_block=example.replace("SiLU", "GELU"))
    result = pytester.runpytest_subprocess("--ignore=test_page2.py")
    result.assert_outcomes(passed=4, failed=1)
    shown = [line for line in blocks("README.md", "text")[0].splitlines() if line != "..."]
    # With CI set, pytest repeats the whole message in its short summary.
    assert [line for line in result.outlines if line in shown][: len(shown)] == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
