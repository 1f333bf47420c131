"""Which parts of the package may know of which, as docs/architecture.md has it."""

import ast
import re

import pytest

from tests.docs_examples import ROOT

PACKAGE = ROOT / "pytest_rockskip"


def names_used_in(path):
    """Every module that it imports, and every dotted name that it spells out."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


NAMES = {path.relative_to(PACKAGE).as_posix(): set(names_used_in(path)) for path in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize(
    ("name", "users"),
    [
        (r"pytest(\.|$)", r"hooks/|plugin\.py"),
        (r"_pytest(\.|$)|execnet\b", r"hooks/private\.py"),
        (r"torch(\.\w+)*\._[^_]", r"graphs/torch_api/|graphs/parity/torch_internals\.py"),
        (r"pytest_rockskip\.hooks\b", r"hooks/|cli/|plugin\.py|__init__\.py"),
        (r"pytest_rockskip\.(skips|upkeep)\b", r"(?!graphs/|platform/)"),
        (r"pytest_rockskip\.graphs\.diff\b", r"(?!graphs/store/)"),
        (r"pytest_rockskip\.graphs\.store\b", r"(?!graphs/diff/)"),
        (r"pytest_rockskip\.graphs\.formats\b", r"(?!graphs/(torch_api|observers)/)"),
    ],
)
def test_only_these_use_it(name, users):
    using = [file for file, names in NAMES.items() if any(re.match(name, used) for used in names)]
    assert using
    assert [file for file in using if not re.match(users, file)] == []
