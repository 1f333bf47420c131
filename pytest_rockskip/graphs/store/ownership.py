"""Which files in a test file's snapshot folder no test owns.

A run shows only what this platform collects and checks. A test, a parameter or a named check may
exist elsewhere only, so its absence counts as proof only where the source or the file backs it up.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from pytest_rockskip.graphs.store.names import Variant, name_part, stem_of

_OUTSIDE_FUNCTIONS = ""


@dataclass(frozen=True)
class CollectedTest:
    names: tuple[str, ...]  # the classes, then the function with its parameters
    passed: bool  # with no skip or xfail in any part
    has_fixture: bool


@dataclass(frozen=True)
class Verdict:
    unowned: Collection[Variant] = ()
    doubt: str | None = None  # why the others stay although this run did not use them


@dataclass(frozen=True)
class Owners:
    """A test file that was collected whole."""

    source: ast.Module
    tests: Collection[CollectedTest]
    used: Collection[str]  # the stems that this run checked

    def judge(self, stem: str, recorded_here: Mapping[Variant, bool]) -> Verdict:
        """`recorded_here` says of each of the stem's files whether this very platform wrote it."""
        here = [file for file in recorded_here if recorded_here[file]]
        if stem.lower() in self._used:
            return Verdict()
        test_stem = self._test_stem(stem)
        if test_stem is None:
            doubt = self._doubt_about_test(stem, bool(here))
            return Verdict((), doubt) if doubt else Verdict(list(recorded_here))

        test, name = self._tests[test_stem], stem[len(test_stem) + 1 :]
        if not test.passed:
            return Verdict()
        if name and name in self._strings_seen_by(_bare(test.names[-1])):
            return Verdict((), "its test did not make this check here, but still holds its name")
        if test.has_fixture and test_stem not in self._checked:
            return Verdict((), "its test made no check here, but still takes graph_snapshot")
        return Verdict(here, "its test may make this check on the platform that recorded it")

    def _doubt_about_test(self, stem: str, recorded_here: bool) -> str | None:
        """Why a test that was not collected may live all the same."""
        words = re.findall(r"\w+", _bare(stem).partition("~")[0])
        if dormant := [word for word in words if word in self._defined and word not in self._collected]:
            return f"{dormant[0]} is still defined, but was not collected here"
        if siblings := self._parametrizations.get(_bare(stem).lower()):
            # Which is also how pytest reports an empty list of parameters.
            if not any(self._tests[sibling].passed for sibling in siblings):
                return "its test was skipped"
            function = _bare(self._tests[siblings[0]].names[-1])
            for text in sorted(string.partition("~")[0] for string in self._strings_seen_by(function)):
                in_id = re.compile(rf"[\[-]{re.escape(text)}[\]-]", re.IGNORECASE).search
                if in_id(stem) and not any(map(in_id, siblings)):
                    return f"its parameter {text!r} still stands in the test file, but was not collected here"
        # A digest may stand for a name that was cut short.
        unclear = "~" in stem and "[" not in stem
        if not recorded_here and (unclear or any(map(self._may_be_generated, words))):
            return "its test may be generated on the platform that recorded it"
        return None

    def _may_be_generated(self, name: str) -> bool:
        if "*" in self._defined:
            return True
        if name[:1].isupper():
            return name in self._collected and name not in self._plain_classes
        # PyTorch generates `test_add_cuda` from `test_add`.
        return any(f"{name}_".startswith(f"{known}_") for known in self._defined | self._collected)

    def _strings_seen_by(self, function: str) -> set[str]:
        return self._strings.get(function, set()) | self._strings[_OUTSIDE_FUNCTIONS]

    def _test_stem(self, stem: str) -> str | None:
        prefix = stem.lower()
        while prefix and prefix not in self._tests:
            prefix = prefix.rpartition(".")[0]
        return prefix or None

    @cached_property
    def _tests(self) -> dict[str, CollectedTest]:
        return {stem_of(test.names).lower(): test for test in self.tests}

    @cached_property
    def _parametrizations(self) -> dict[str, list[str]]:
        stems: dict[str, list[str]] = {}
        for stem in self._tests:
            stems.setdefault(_bare(stem), []).append(stem)
        return stems

    @cached_property
    def _used(self) -> set[str]:
        return {stem.lower() for stem in self.used}

    @cached_property
    def _checked(self) -> set[str | None]:
        return set(map(self._test_stem, self.used))

    @cached_property
    def _collected(self) -> set[str]:
        return {_bare(name) for test in self.tests for name in test.names}

    @cached_property
    def _defined(self) -> set[str]:
        """The names that the file defines or imports, under any condition."""
        nodes = list(ast.walk(self.source))
        kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
        imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
        return imported | {node.name for node in nodes if isinstance(node, kinds)}

    @cached_property
    def _plain_classes(self) -> set[str]:
        """Those that can have no test but what this file shows."""
        classes = (node for node in ast.walk(self.source) if isinstance(node, ast.ClassDef))
        return {node.name for node in classes if not (node.bases or node.keywords or node.decorator_list)}

    @cached_property
    def _strings(self) -> dict[str, set[str]]:
        """The strings in each function, as they would stand in a file's name."""
        strings: dict[str, set[str]] = {_OUTSIDE_FUNCTIONS: set()}
        nodes: list[tuple[ast.AST, str]] = [(self.source, _OUTSIDE_FUNCTIONS)]
        while nodes:
            node, function = nodes.pop()
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and function == _OUTSIDE_FUNCTIONS:
                function = node.name
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                strings.setdefault(function, set()).add(name_part(node.value))
            nodes += [(child, function) for child in ast.iter_child_nodes(node)]
        return strings


def _bare(name: str) -> str:
    return name.partition("[")[0]
