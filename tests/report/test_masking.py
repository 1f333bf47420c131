"""No report holds a secret or a home folder. All of these secrets are made up."""

import re
from dataclasses import replace

import pytest

from pytest_rockskip import secrecy
from pytest_rockskip.graphs.snapshot import Fact
from pytest_rockskip.report import write_report
from pytest_rockskip.report.changes import Command, SnapshotChange
from pytest_rockskip.report.review import Banner, Card, Listing
from tests.graphs.diff.samples import chain, mlp, note, noted, placed, snapshot
from tests.report.samples import entry, review, rule

# Quoting for a shell, HTML or JSON would each spell it differently, and so would joining its blanks.
SECRET = "Zq7Zq7<it's  &>Xv9Xv9"
HOME = "/home/someone"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setattr(secrecy, "_seen_values", set())
    monkeypatch.setenv("HUB_PASSWORD", SECRET)


@pytest.fixture(params=["report.html", "report.md"])
def written(request, tmp_path):
    def written(contents):
        write_report(tmp_path / request.param, contents)
        return (tmp_path / request.param).read_text(encoding="utf-8")

    return written


def leaks(text):
    return re.findall("Zq7|Xv9|someone|hunter22", text)


def test_nothing_in_a_review_leaks_wherever_it_is_cut_or_quoted(written):
    text = f"{SECRET} in {HOME}/x from https://me:hunter22@example.org/a"
    # Each limit on a length falls within the secret in one of these.
    long = [
        "." * (limit - shift) + SECRET + "." * 5_000 for limit in (140, 200, 400, 4_000) for shift in (8, 28)
    ]
    old = snapshot(mlp(scale=repr(text)), facts=(Fact("result", "result.key", text),))
    contents = review(
        SnapshotChange(text, "failed", old, placed(snapshot(mlp("gelu")), f"{HOME}/m.py", gelu_0=3), text),
        SnapshotChange("damaged", "failed", None, old, fault="damaged", damage=text),
        *(SnapshotChange("break", "failed", noted(), noted(note(one, 3, file="m.py"))) for one in long),
        SnapshotChange("line", "failed", noted(), noted(replace(note("if", 3), source=text, hints=(text,)))),
        SnapshotChange("gone", "failed", noted(note(text, file=f"{HOME}/m.py")), noted()),
        items=[rule(text, "https://example.org/1?token=hunter22", text)],
    )
    command = Command("To accept it", ("pytest", f"test_a[{SECRET}]", f"--rootdir={HOME}"))
    cards = tuple(Card((), one, one, one, text=one, is_open=True) for one in (text, *long))
    found = written(
        replace(
            contents,
            source=text,
            banner=Banner("Failed", "bad", (text, *long)),
            groups=[replace(group, commands=(command,)) for group in contents.groups],
            run=[Listing(text, text, cards, (command,))],
            accept_all=command,
        )
    )
    assert leaks(found) == []
    assert "*** in ~/x from https://***@example.org/a" in found and "~/m.py:3" in found
    assert "put back the parts that are masked" in found


def test_a_secret_that_changed_still_shows_as_a_change(written):
    old, new = (
        chain("sin").replace("(arg0)", f"(arg0, 'https://me:hunter22{n}@example.org')") for n in (1, 2)
    )
    found = written(review(entry("test_a", old, new)))
    assert leaks(found) == []
    assert len(set(re.findall(r"hidden:(\w+)", found))) == 2


def test_places_in_a_project_under_home_stay_relative(written, monkeypatch, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    new = placed(snapshot(chain("cos")), str(project / "model.py"), cos_0=3)
    assert "first at model.py:3" in written(
        review(SnapshotChange("a", "failed", snapshot(chain("sin")), new))
    )


SUITE = """
import os, pytest

@pytest.mark.parametrize("key", [os.environ.get("JOB_KEY", "none")])
def test_id(key): assert not key

def test_set_for_one_test(monkeypatch):
    monkeypatch.setenv("ONCE_TOKEN", "X" "v9" * 4)
    raise PermissionError(os.environ["ONCE_TOKEN"])
"""


@pytest.mark.parametrize(
    "options", [[], ["--dist=load", f"--tx=popen//env:JOB_KEY={'Zq7' * 4}"]], ids=["here", "worker"]
)
def test_secrets_that_only_a_worker_or_one_test_has(pytester, options):
    pytester.makepyfile(test_a=SUITE)
    pytester.runpytest("--rockskip-report=report.html", *options).assert_outcomes(failed=2)
    text = (pytester.path / "report.html").read_text(encoding="utf-8")
    assert "PermissionError: ***" in text and ("test_id[***]" in text) == bool(options)
    assert leaks(text) == []
