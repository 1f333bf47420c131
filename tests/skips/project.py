"""A user's project with a skip table, run through real pytest."""

import json
import textwrap
from xml.etree import ElementTree

import pytest

HAS_SUBTESTS = pytest.version_tuple >= (9,)


def rule(*tests, reason="known", **fields):
    """A rule's TOML. A field's value is TOML too, except for `action` and `error`."""
    values = {key: json.dumps(text) if key in ("action", "error") else text for key, text in fields.items()}
    lines = ["[[rule]]", f"tests = {json.dumps(tests)}", f'reason = "{reason}"']
    return "\n".join([*lines, *(f"{key} = {value}" for key, value in values.items())]) + "\n"


def table(*rules):
    return "version = 1\n" + "".join(rules)


class Project:
    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def table(self, *rules, name="rockskip.toml"):
        return self.write(name, table(*rules))

    def run(self, *arguments, on="backend=cpu"):
        return self.pytester.runpytest("-ra", *([f"--rockskip-platform={on}"] if on else []), *arguments)

    def run_on_workers(self, platforms, *arguments, dist="load"):
        workers = [f"--tx=popen//env:ROCKSKIP_PLATFORM={platform}" for platform in platforms]
        return self.run_with_xdist(f"--dist={dist}", *workers, *arguments)

    def run_with_xdist(self, *arguments):
        pytest.importorskip("xdist")
        return self.pytester.runpytest_subprocess("-ra", "-p", "xdist.plugin", *arguments, timeout=300)

    def junit(self, name="junit.xml"):
        """The suite's properties, and each test case's name with its properties."""
        suite = ElementTree.parse(self.path / name).find("testsuite")
        return _properties(suite), [(case.get("name"), _properties(case)) for case in suite.iter("testcase")]


def _properties(element):
    pairs = [(one.get("name"), one.get("value")) for one in element.findall("properties/property")]
    assert len(dict(pairs)) == len(pairs), f"a property is repeated: {pairs}"
    return dict(pairs)
