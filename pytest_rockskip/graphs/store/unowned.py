"""Which snapshot files no test owns.

A run shows only what this platform collects and checks. A test, a parameter or a named check may
exist elsewhere only, so its absence counts as proof only where the source or the file backs it up.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.parts import compiles_nothing
from pytest_rockskip.graphs.snapshot import DEVICE_KINDS, Origin, Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.file_names import Check, Variant, spellings_of_name, spellings_of_test
from pytest_rockskip.graphs.store.variants import Files, recorded_by
from pytest_rockskip.messages import RockskipError

Paths = Mapping[Variant, Path]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class CollectedTest:
    names: tuple[str, ...]  # the classes, then the function with its parameters
    has_fixture: bool
    parameters: tuple[str, ...]  # the names of the arguments that are parametrized
    passed: bool = False  # with no skip or xfail in any part


@dataclass(frozen=True)
class CompleteRun:
    """What a complete green run has shown. Test files go by their snapshot folder."""

    whole: Mapping[str, bool]  # each file that was collected, and whether nothing in it was left out
    tests: Mapping[str, Collection[CollectedTest]]
    used: Collection[Check]
    idle: Collection[Check]  # of captured tests that compiled nothing
    platforms: Collection[Origin]


def unused_files(
    root: Path, snapshots: Path, checks: Mapping[Check, Paths], run: CompleteRun
) -> Iterator[tuple[Path, str | None]]:
    """Each file that seems unowned, with the reason to keep it if there is one."""
    used = defaultdict(list)
    for check in run.used:
        used[check.folder].append(check.stem)
    by_folder: dict[str, dict[str, Paths]] = defaultdict(dict)
    for check, paths in checks.items():
        if check not in run.used:
            by_folder[check.folder][check.stem] = paths
        elif check in run.idle and all(
            one and compiles_nothing(one) for one in folder.read_files(paths).values()
        ):
            yield from ((path, _foreign(path)) for path in paths.values())  # No file says the same.

    for name, stems in by_folder.items():
        test_file = folder.source_of(root, name)
        source = scan_source(test_file) if run.whole.get(name) else None
        owners = source and _Owners(name, source, run.tests.get(name, ()), used[name], run.platforms)
        for stem, paths in stems.items():
            if owners:
                finding = owners.judge(stem, folder.read_files(paths))
            elif test_file.exists() or test_file.is_symlink():
                finding = _Finding((), f"{folder.shown(test_file, root)} was not collected whole")
            elif not folder.is_inside(snapshots, root):
                finding = _Finding((), "it lies outside the root directory, so it may be another project's")
            else:
                finding = _Finding(paths)
            for file, path in paths.items():
                if file in finding.unowned:
                    yield path, _foreign(path)
                elif finding.doubt:
                    yield path, finding.doubt


def _recorded_on(platforms: Collection[Origin], file: Variant, snapshot: Snapshot | None) -> bool:
    if snapshot is None or snapshot.origin is None:
        return False
    recorder = snapshot.origin.os, recorded_by(file, snapshot)
    return any(recorder == (platform.os, Variant.of(platform)) for platform in platforms)


def _foreign(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return "it is not a plain file"
    try:
        formats.read(path)
    except RockskipError as error:
        return error.cause
    return None


@dataclass(frozen=True)
class _Finding:
    unowned: Collection[Variant] = ()
    doubt: str | None = None  # why the others stay although this run did not use them


@dataclass(frozen=True)
class _Owners:
    """A test file that was collected whole."""

    folder: str
    source: SourceScan
    tests: Collection[CollectedTest]
    used: Collection[str]  # the stems that this run checked
    platforms: Collection[Origin]

    def judge(self, stem: str, files: Files) -> _Finding:
        here = [file for file in files if _recorded_on(self.platforms, file, files[file])]
        if stem.lower() in self._used:
            return _Finding()
        test_stem = self._test_stem(stem)
        if test_stem is None:
            doubt = self._doubt_about_test(stem, bool(here), {file.kind for file in files})
            return _Finding((), doubt) if doubt else _Finding(list(files))

        test, name = self._tests[test_stem], stem[len(test_stem) + 1 :]
        # Only a run that captures the test can tell whether it needs what `--rockskip-capture` recorded.
        if not test.passed or any(snapshot and snapshot.whole_test for snapshot in files.values()):
            return _Finding()
        function = _bare(test.names[-1])
        spelled_out = self.source.check_names(function)
        if name in (self.source.strings_seen_by(function) if spelled_out is None else spelled_out):
            return _Finding((), "its test did not make this check here, but still holds it")
        if spelled_out is None and test.has_fixture and test not in self._checked:
            return _Finding((), "its test made no check here, but still takes graph_snapshot")
        return _Finding(here, "its test lives on, and another platform recorded it")

    def _doubt_about_test(self, stem: str, recorded_here: bool, kinds: Collection[str]) -> str | None:
        """Why a test that was not collected may live all the same."""
        words = self._classes_and_function(stem)
        # A digest may stand for a name that was cut short.
        cut = tuple(word for word in words if f"{word}~" in stem)
        uncollected = sorted(self.source.defined - self._collected)
        if dormant := [name for name in uncollected if name in words or name.startswith(cut)]:
            return f"{dormant[0]} is still defined, but was not collected here"
        if siblings := self._parametrizations.get(_bare(stem).lower()):
            return self._doubt_about_parameter(stem, siblings, recorded_here)
        if not recorded_here and (cut or any(self._may_be_generated(word, kinds) for word in words)):
            return "its test may be generated on the platform that recorded it"
        return None

    def _doubt_about_parameter(self, stem: str, siblings: list[str], recorded_here: bool) -> str | None:
        # Which is also how pytest reports an empty list of parameters.
        if not any(self._tests[sibling].passed for sibling in siblings):
            return "its test was skipped"
        test = self._tests[siblings[0]]
        function = _bare(test.names[-1])
        if self.source.has_literal_parameters(function, test.parameters):
            return None
        for string in sorted(self.source.parameter_strings(function, test.parameters)):
            text = string.partition("~")[0]
            in_id = re.compile(rf"[\[-]{re.escape(text)}[\]-]", re.IGNORECASE).search
            if in_id(stem) and not any(map(in_id, siblings)):
                return f"its parameter {text!r} still stands in the test file, but was not collected here"
        return None if recorded_here else "its test may have this parameter on the platform that recorded it"

    def _classes_and_function(self, stem: str) -> list[str]:
        """What follows the function is the check's name, which may be any word of the source by chance."""
        words = re.findall(r"\w+", _bare(stem).partition("~")[0])
        functions = (at for at, word in enumerate(words, 1) if word == "test" or word.startswith("test_"))
        return words[: next(functions, None)]

    def _may_be_generated(self, name: str, kinds: Collection[str]) -> bool:
        if self.source.makes_up_names:
            return True
        if name[:1].isupper():
            return name in self._collected and name not in self.source.plain_classes
        # PyTorch generates `test_add_cuda` from `test_add`, which is then not collected itself.
        templates = self.source.defined - self._collected
        names_a_device = not set(name.split("_")).isdisjoint([*DEVICE_KINDS, "npu", "hpu", "mtia", *kinds])
        return names_a_device or any(name.startswith(f"{template}_") for template in templates)

    def _test_stem(self, stem: str) -> str | None:
        prefix = stem.lower()
        while prefix and prefix not in self._tests:
            prefix = prefix.rpartition(".")[0]
        return prefix or None

    @cached_property
    def _tests(self) -> dict[str, CollectedTest]:
        return {
            stem.lower(): test for test in self.tests for stem in spellings_of_test(self.folder, test.names)
        }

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
    def _checked(self) -> set[CollectedTest]:
        return {self._tests[stem] for stem in map(self._test_stem, self.used) if stem}

    @cached_property
    def _collected(self) -> set[str]:
        return {_bare(name) for test in self.tests for name in test.names}


def _bare(name: str) -> str:
    return name.partition("[")[0]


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
