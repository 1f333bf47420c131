from pytest_rockskip.report.review import Banner, Entry, Item, Listing, Review, group_entries
from tests.graphs.diff.samples import mlp, snapshot

MARKUP = '</script><img src=x onerror="document.title=1"> `` ``` [a](https://example.org) | *b* &amp; <!--'


def entry(name, old=None, new=None, **more):
    return Entry(name, "failed", snapshot(old or mlp()), snapshot(new or mlp("gelu")), **more)


def review(*entries, items=()):
    return Review(
        "pytest",
        Banner("This run passed", "good"),
        group_entries(entries),
        skips=[Listing("os=linux", "1 rule", tuple(items))],
    )


def rule(reason, issue=None, tests="test_a.py::test_a"):
    return Item((("skip", "plain"),), reason, "1 test", "rockskip.toml:2", issue, {"tests": tests})
