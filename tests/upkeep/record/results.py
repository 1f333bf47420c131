"""Small JUnit files, and what the table in the current folder does to a test."""

from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.index import RuleIndex, winning_rule
from pytest_rockskip.skips.table import load_table

GFX942, GFX950 = "os=linux,gpu=gfx942", "os=linux,gpu=gfx950"
CRASH = "failed on setup with \"worker 'gw0' crashed while running 'x'\""


def properties(**values):
    items = (f'<property name="rockskip.{key}" value={quoteattr(value)}/>' for key, value in values.items())
    return f"<properties>{''.join(items)}</properties>"


def case(node_id, error=None):
    """As pytest writes it while the plugin is active."""
    outside, bracket, parameters = node_id.partition("[")
    path, *classes, name = outside.split("::")
    classname = ".".join([path.removesuffix(".py").replace("/", "."), *classes])
    body = ""
    if error:
        body = f"{properties(nodeid=node_id)}<failure message={quoteattr(error)}>{escape(error)}</failure>"
    name = quoteattr(name + bracket + parameters)
    return f'<testcase classname="{classname}" name={name}>{body}</testcase>'


def junit(name, platform, *cases):
    """A case is XML, a node id that passed, or a node id and its error."""
    cases = [case(*one) if isinstance(one, tuple) else one if one[0] == "<" else case(one) for one in cases]
    body = (properties(platform=platform) if platform else "") + "\n".join(cases)
    text = '<?xml version="1.0" encoding="utf-8"?>\n'
    text += f"<testsuites><testsuite>\n{body}\n</testsuite></testsuites>"
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def rules():
    return load_table(Path("rockskip.toml")).rules


def action(node_id, platform):
    """None where the test runs as if there were no table."""
    applying = (rule for rule in rules() if rule.applies_on(Platform.parse(platform)))
    winner = winning_rule(match.rule for match in RuleIndex(applying).matches(node_id))
    return winner.action if winner and winner.action != "run" else None
