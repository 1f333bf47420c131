from pytest_rockskip.report.changes import SnapshotChange
from pytest_rockskip.report.grouping import group_changes
from pytest_rockskip.report.review import Banner, Card, Listing, Review
from tests.graphs.diff.samples import mlp, snapshot

MARKUP = '</script><img src=x onerror="document.title=1"> `` ``` [a](https://example.org) | *b* &amp; <!--'


def entry(name, old=None, new=None, **more):
    return SnapshotChange(name, "failed", snapshot(old or mlp()), snapshot(new or mlp("gelu")), **more)


def review(*entries, items=()):
    return Review(
        "pytest",
        Banner("This run passed", "good"),
        group_changes(entries),
        skips=[Listing("os=linux", "1 rule", tuple(items))],
    )


def rule(reason, issue=None, tests="test_a.py::test_a"):
    return Card((("skip", "plain"),), reason, "1 test", "rockskip.toml:2", issue, {"tests": tests})
