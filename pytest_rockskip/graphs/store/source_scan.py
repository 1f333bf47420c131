"""What a test file's source says about the tests, parameters and checks that other platforms may have."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_rockskip.graphs.store.file_names import spellings_of_name

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def scan_source(test_file: Path) -> SourceScan | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Importing it has already warned of the same.
            return SourceScan(ast.parse(test_file.read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return None


@dataclass(frozen=True)
class SourceScan:
    """Functions go by their bare name, so an answer covers all namesakes. Strings are as in file names."""

    _tree: ast.Module

    @cached_property
    def defined(self) -> set[str]:
        """The names that the file defines, assigns or imports, under any condition."""
        names = set()
        for node in ast.walk(self._tree):
            if isinstance(node, _DEFINITIONS):
                names.add(node.name)
            elif isinstance(node, ast.alias):
                names.add(node.asname or node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                names.add(node.attr)
        return names

    @cached_property
    def makes_up_names(self) -> bool:
        """Whether it may hold tests whose names stand nowhere in it."""
        return "*" in self.defined or bool(_names(ast.walk(self._tree)) & {"globals", "locals", "setattr"})

    @cached_property
    def plain_classes(self) -> set[str]:
        """Those that can have no test but what this file shows."""
        plain = {"object", "unittest.TestCase"}
        for node in (node for node in self._outside_functions if isinstance(node, ast.ClassDef)):
            if not (node.keywords or node.decorator_list) and plain.issuperset(map(ast.unparse, node.bases)):
                plain.add(node.name)
        return plain

    def check_names(self, function: str) -> set[str] | None:
        """The `name=` of each check that a test can make, "" for none. None if its body cannot tell."""
        names: set[str] = set()
        definitions = self._functions.get(function, [])
        for definition in definitions:
            nodes = list(ast.walk(definition))
            checks = [node for node in nodes if isinstance(node, ast.Call) and _is_check(node)]
            uses = sum(isinstance(node, ast.Name) and node.id == "graph_snapshot" for node in nodes)
            takes_fixture = any(argument.arg == "graph_snapshot" for argument in definition.args.args)
            if not takes_fixture or uses != len(checks):
                return None
            for check in checks:
                given = [one.value for one in check.keywords if one.arg in ("name", None)]
                if not all(isinstance(value, ast.Constant) for value in given):
                    return None
                names |= _strings(given) or {""}
        return names if definitions else None

    def strings_seen_by(self, function: str) -> set[str]:
        return _strings(_walk(self._functions.get(function, []))) | _strings(self._outside_functions)

    def has_literal_parameters(self, function: str, arguments: Collection[str]) -> bool:
        """Whether its decorators spell out all its parameters, which are then the same everywhere."""
        marks = self._parametrizing(function, arguments)
        values = _walk(value for mark in marks for value in [*mark.args, *mark.keywords])
        # Without a name in it, an expression has one value.
        return bool(marks) and not _names(values)

    def parameter_strings(self, function: str, arguments: Collection[str]) -> set[str]:
        """The strings that its parameters may come from."""
        marks = self._parametrizing(function, arguments)
        if not marks:
            return self.strings_seen_by(function)
        nodes, unread = list(_walk(marks)), list(self._tree.body)
        imported = {node.asname or node.name for node in ast.walk(self._tree) if isinstance(node, ast.alias)}
        while True:
            names = _names(nodes) - imported
            feeding = [
                one
                for one in unread
                if names & ({one.name} if isinstance(one, _DEFINITIONS) else _names(ast.walk(one)))
            ]
            if not feeding:
                return _strings(nodes)
            nodes += _walk(feeding)
            unread = [one for one in unread if one not in feeding]

    def _parametrizing(self, function: str, arguments: Collection[str]) -> list[ast.Call]:
        """Its `parametrize` decorators, if they account for all these arguments."""
        marks = [
            mark
            for definition in self._functions.get(function, [])
            for mark in definition.decorator_list
            if isinstance(mark, ast.Call) and mark.args and ast.unparse(mark.func).endswith("parametrize")
        ]
        texts = _texts(_walk(mark.args[0] for mark in marks))
        named = {name.strip() for text in texts for name in text.split(",")}
        return marks if named.issuperset(arguments) else []

    @cached_property
    def _functions(self) -> dict[str, list[_Function]]:
        functions: dict[str, list[_Function]] = {}
        for node in self._outside_functions:
            if isinstance(node, _FUNCTIONS):
                functions.setdefault(node.name, []).append(node)
        return functions

    @cached_property
    def _outside_functions(self) -> list[ast.AST]:
        nodes: list[ast.AST] = [self._tree]
        for node in nodes:
            if not isinstance(node, _FUNCTIONS):
                nodes += ast.iter_child_nodes(node)
        return nodes


def _is_check(call: ast.Call) -> bool:
    return ast.unparse(call.func) in (f"graph_snapshot.{way}" for way in ("check", "capture", "assert_match"))


def _walk(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for root in roots for node in ast.walk(root))


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _texts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    return (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))


def _strings(nodes: Iterable[ast.AST]) -> set[str]:
    return {spelling for text in _texts(nodes) for spelling in spellings_of_name(text)}
