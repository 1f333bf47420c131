"""Which parts of the package may know of which, as docs/architecture.md has it."""

import ast
import graphlib
import re
from collections import defaultdict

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
        (r"torch(\.\w+)*\._[^_]", r"graphs/torch_api/"),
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


def module_of(file):
    return ".".join(["pytest_rockskip", *file.removesuffix(".py").split("/")]).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    # The top of the package only hands out public names, on first use.
    modules = set(map(module_of, NAMES)) - {"pytest_rockskip"}
    imports = {
        module_of(file): {name if name in modules else name.rpartition(".")[0] for name in names} & modules
        for file, names in NAMES.items()
    }
    assert imports["pytest_rockskip.files"] == {"pytest_rockskip.messages"}
    graphlib.TopologicalSorter(imports).prepare()


def test_a_class_name_has_one_meaning():
    files = defaultdict(list)
    for file in NAMES:
        for name in re.findall(r"^class ([A-Z]\w*)", (PACKAGE / file).read_text(encoding="utf-8"), re.M):
            files[name].append(file)
    assert {name: some for name, some in files.items() if len(some) > 1} == {}
