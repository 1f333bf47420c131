"""Reading JUnit XML as a stream: pytest's, and the dialect of PyTorch's test runner."""

from __future__ import annotations

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO
from xml.parsers import expat

from pytest_rockskip.files import MEGABYTE
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.runs.result import (
    ERRORS,
    MAX_PIECE_MEGABYTES,
    NODE_ID,
    PLATFORM,
    RUINED_BY,
    JUnitName,
    OtherFormatError,
    Outcome,
    Result,
    dotted_form,
    errors_in,
    last_exception,
    outcome_of,
)

MAX_DEPTH = 100

# Not one in the parameters of a class, such as `TestGrid_{rate=0.5}`.
_JOINING_DOT = re.compile(r"\.(?![^{}()]*[})])")
# How pytest spells the characters that XML forbids.
_ESCAPED = re.compile(r"#x(0[0-8BCEF]|1[0-9A-F]|7F)")


def read_junit(text: TextIO, path: Path, add: Callable[[Result], None]) -> None:
    parser = expat.ParserCreate()
    reader = _Reader(path, parser, add)
    parser.buffer_text = True
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    parser.StartDoctypeDeclHandler = reader.doctype
    fed = 0
    try:
        while chunk := text.read(MEGABYTE):
            # XML allows nothing before its declaration, but a pasted file often has a blank line there.
            chunk = chunk if fed else chunk.lstrip()
            parser.Parse(chunk, False)
            fed += len(chunk.encode())
            # Expat scans an unfinished tag again with each chunk, so its length needs a bound.
            if fed - parser.CurrentByteIndex > MAX_PIECE_MEGABYTES * MEGABYTE:
                raise reader.error(f"a tag is longer than the limit of {MAX_PIECE_MEGABYTES} MB")
    except expat.ExpatError as error:
        raise RockskipError(f"not valid XML: {expat.ErrorString(error.code)}", path, error.lineno) from None
    try:
        parser.Parse("", True)
    except expat.ExpatError as error:
        cause = f"the XML is cut off or not valid ({expat.ErrorString(error.code)})"
        raise RockskipError(cause, path, error.lineno) from None


@dataclass(slots=True)
class _Case:
    name: JUnitName
    properties: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    rerun_errors: list[str] = field(default_factory=list)
    outcome: Outcome = Outcome.PASSED
    real_errors: list[str] | None = None


@dataclass
class _Suite:
    """Held until it ends, because its platform may come last and a test may have several cases.

    A case with no failure in it is a pass, or an attempt that pytest-rerunfailures went on to repeat.
    Only the suite's totals tell which, since they leave such attempts out.
    """

    passes_in_totals: int | None
    platforms: set[str] = field(default_factory=set)
    empty: Counter[JUnitName] = field(default_factory=Counter)
    cases: defaultdict[JUnitName, list[_Case]] = field(default_factory=lambda: defaultdict(list))

    def results(self, inherited: set[str]) -> Iterator[Result]:
        cases = [case for of_name in self.cases.values() for case in of_name]
        labels = {case.properties[PLATFORM] for case in cases if PLATFORM in case.properties}
        named = self.platforms or inherited or labels
        platform = min(named) if len(named) == 1 else None
        passes = self.empty.total() + sum(case.outcome is Outcome.PASSED for case in cases)
        attempts = 0 if self.passes_in_totals is None else passes - self.passes_in_totals

        for name, count in self.empty.items():
            if len(named) > 1:
                yield Result(name, None, Outcome.SKIPPED)  # A pass that cannot be placed.
                continue
            later = [c for c in self.cases.get(name, ()) if c.properties.get(PLATFORM, platform) == platform]
            if not attempts or not later:
                yield Result(name, platform, Outcome.PASSED)
            if attempts > 0 and (later[-1].outcome is Outcome.PASSED if later else count > 1):
                yield Result(name, platform, Outcome.FAILED)
        for of_name in self.cases.values():
            # pytest splits a test that also fails in its teardown, and may label only one of the cases.
            shared = {PLATFORM: platform} | {k: v for case in of_name for k, v in case.properties.items()}
            by_platform = defaultdict(list)
            for case in of_name:
                default = platform if self.platforms else shared[PLATFORM]
                by_platform[case.properties.get(PLATFORM, default)].append(case)
            for where, in_order in by_platform.items():
                yield from _results_of(in_order, shared.get(NODE_ID), where, has_attempts=attempts > 0)


def _results_of(
    cases: list[_Case], node_id: str | None, platform: str | None, *, has_attempts: bool
) -> Iterator[Result]:
    """The cases of one name on one platform."""
    real = [error for case in cases for error in case.real_errors or ()]
    ruined_by = next((case.properties[RUINED_BY] for case in cases if RUINED_BY in case.properties), None)

    def failure(case: _Case, outcome: Outcome, errors: list[str], name: JUnitName | None = None) -> Result:
        test, errors = case.properties.get(NODE_ID, node_id) or case.name, real or errors
        # With pytest-rerunfailures, only the list of errors shows that an earlier attempt timed out.
        outcome = Outcome.TIMED_OUT if outcome_of(errors) is Outcome.TIMED_OUT else outcome
        return Result(test, platform, outcome, tuple(errors), name, ruined_by)

    for case in cases:
        if case.rerun_errors:
            yield failure(case, outcome_of(case.rerun_errors), case.rerun_errors)
        if case.outcome not in (Outcome.PASSED, Outcome.SKIPPED):
            yield failure(case, case.outcome, case.errors, case.name)
        elif case.outcome is Outcome.SKIPPED or case is cases[-1]:
            yield Result(case.properties.get(NODE_ID, node_id) or case.name, platform, case.outcome)
    last = cases[-1]
    passed_at_last = has_attempts and len(cases) > 1 and last.outcome is Outcome.PASSED
    if passed_at_last or (real and last.outcome in (Outcome.PASSED, Outcome.SKIPPED)):
        yield failure(last, Outcome.FAILED, [], last.name)


class _Reader:
    def __init__(self, path: Path, parser: expat.XMLParserType, add: Callable[[Result], None]) -> None:
        self.path, self.parser, self.add = path, parser, add
        self.depth = 0
        self.suites: list[_Suite] = []
        self.case: _Case | None = None
        self.message: str | None = None  # Of the failure that is being read.
        self.traceback = ""

    def error(self, cause: str) -> RockskipError:
        return RockskipError(cause, self.path, self.parser.CurrentLineNumber)

    def doctype(self, name: str, system_id: str | None, public_id: str | None, has_subset: bool) -> None:
        if has_subset:
            raise self.error("its DOCTYPE may declare entities, whose expansion is refused; remove it")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(f"nested deeper than the limit of {MAX_DEPTH} levels")
        if tag in ("testsuite", "testsuites"):
            self.suites.append(_Suite(_passes_in_totals(attributes)))
        elif not self.suites:
            raise OtherFormatError(f"not JUnit XML: it starts with <{tag}>, not <testsuites>", self.path)
        elif tag == "testcase":
            if not attributes.get("name"):
                # pytest leaves such a case behind when it is interrupted.
                return
            self.case = _Case(_name_of(attributes))
        elif tag == "property":
            self._property(attributes.get("name"), _unescape(attributes.get("value", "")))
        elif self.case is not None and tag in ("failure", "error", "rerun"):
            self.message, self.traceback = _unescape(attributes.get("message", "")), ""
        elif self.case is not None and tag == "skipped" and self.case.outcome is Outcome.PASSED:
            self.case.outcome = Outcome.SKIPPED

    def text(self, data: str) -> None:
        if self.message is not None:
            self.traceback += data
            if len(self.traceback) > 2 * MEGABYTE:
                self.traceback = self.traceback[-MEGABYTE:]

    def end(self, tag: str) -> None:
        self.depth -= 1
        if tag in ("testsuite", "testsuites"):
            suite = self.suites.pop()
            inherited = next((outer.platforms for outer in reversed(self.suites) if outer.platforms), set())
            for result in suite.results(inherited):
                self.add(result)
        elif self.case is None:
            return
        elif tag == "testcase":
            case, self.case = self.case, None
            if case.outcome is Outcome.PASSED and not case.properties and not case.rerun_errors:
                self.suites[-1].empty[case.name] += 1
            else:
                self.suites[-1].cases[case.name].append(case)
        elif self.message is not None and tag in ("failure", "error", "rerun"):
            _note_failure(self.case, tag, self.message, _unescape(self.traceback))
            self.message = None

    def _property(self, name: str | None, value: str) -> None:
        if self.case is None:
            if name == PLATFORM:
                self.suites[-1].platforms.add(value)
        elif name in (PLATFORM, NODE_ID, RUINED_BY):
            self.case.properties[name] = value
        elif name == ERRORS:
            try:
                errors = json.loads(value)
            except (ValueError, RecursionError):
                errors = None
            if not isinstance(errors, list) or not all(isinstance(error, str) for error in errors):
                raise self.error(f"the property {ERRORS} must be a JSON list of strings")
            self.case.real_errors = errors


def _note_failure(case: _Case, tag: str, message: str, traceback: str) -> None:
    if message == "internal error" or traceback.startswith("Different tests were collected"):
        case.outcome = Outcome.SKIPPED  # The run's failure, filed as if it were a test's.
    elif message == "collection failure":
        case.name = case.name._replace(dotted=".".join(filter(None, case.name[:2])), name="")
        case.outcome, case.errors = Outcome.NOT_COLLECTED, [last_exception(traceback)]
    elif (errors := errors_in(message, traceback)) is None:
        return
    elif tag == "rerun":
        case.rerun_errors += errors
    else:
        case.errors += errors
        in_teardown = message.startswith("failed on teardown") and case.outcome is not Outcome.FAILED
        case.outcome = outcome_of(case.errors, only_in_teardown=in_teardown)


def _name_of(attributes: dict[str, str]) -> JUnitName:
    dotted, name = attributes.get("classname", "").removeprefix("__main__."), _unescape(attributes["name"])
    module = dotted_form(attributes.get("file", "").replace("\\", "/"))
    # pytest's own `file` is where the function is defined, which may be a base class's module. It
    # comes with a `line`. PyTorch's runner moves all but the last part of `classname` into `file`.
    is_pytests = "." in dotted or dotted == module or ("line" in attributes and not dotted[:1].isupper())
    # A file that could not be collected has no `classname`, and its module as `name`.
    if module and not is_pytests and (dotted or name != module):
        return JUnitName(f"{module}.{dotted}".rstrip("."), name, from_pytorch=True)
    return JUnitName(dotted, name)


def _passes_in_totals(attributes: dict[str, str]) -> int | None:
    try:
        others = sum(int(attributes.get(key, "0")) for key in ("failures", "errors", "skipped"))
        return int(attributes["tests"]) - others
    except (KeyError, ValueError):
        return None


def _unescape(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text) if "#x" in text else text


class NodeIds:
    """From JUnit's dotted names back to node ids.

    `a.b.C` may be `a/b.py::C`, `a.py::b::C` or `a/b/C.py`. Only failures carry their real id, so the
    others are told by the ids that are known, then by the files on disk, and last by their spelling.
    """

    def __init__(self, root: Path, known: Iterable[str]) -> None:
        self._root = root
        paths = {node_id.partition("::")[0] for node_id in known}
        self._known = {dotted_form(path.rstrip("/")): path for path in sorted(paths)}
        self._prefixes: set[str] = set()
        self._scopes: dict[tuple[str, bool, bool], str] = {}
        self.guessed_paths: set[str] = set()

    def learn(self, name: JUnitName, node_id: str) -> None:
        """Find the `--junit-prefix`, if there was one."""
        start = f".{name.dotted}.".find(f".{dotted_form(node_id.partition('::')[0])}.")
        if start > 0:
            self._prefixes.add(name.dotted[:start])

    def of(self, name: JUnitName) -> str:
        key = name.dotted, name.from_pytorch, not name.name
        if key not in self._scopes:
            self._scopes[key] = self._scope(*key)
        return f"{self._scopes[key]}::{name.name}" if name.name else self._scopes[key]

    def _scope(self, dotted: str, from_pytorch: bool, may_be_folder: bool) -> str:
        readings = [f"test.{dotted}", dotted] if from_pytorch else [dotted]
        readings += [dotted.removeprefix(prefix) for prefix in sorted(self._prefixes)]
        for parts in (_JOINING_DOT.split(reading) for reading in dict.fromkeys(readings)):
            for size in range(len(parts), 0, -1):
                if path := self._existing(parts[:size], may_be_folder and size == len(parts)):
                    return "::".join([path, *parts[size:]])

        parts = _JOINING_DOT.split(min(readings, key=len))
        modules = [n for n, part in enumerate(parts, 1) if part.startswith("test_") or part.endswith("_test")]
        modules = modules or [n for n, part in enumerate(parts, 1) if part and not part[0].isupper()]
        if not modules:
            return "::".join(["", *filter(None, parts)])
        path = "/".join(parts[: modules[-1]]) + ".py"
        self.guessed_paths.add(path)
        return "::".join([path, *parts[modules[-1] :]])

    def _existing(self, parts: list[str], may_be_folder: bool) -> str | None:
        known = self._known.get(".".join(parts))
        if known is not None and (may_be_folder or not known.endswith("/")):
            return known
        path = "/".join(parts)
        if os.path.isfile(self._root / f"{path}.py"):
            return f"{path}.py"
        return f"{path}/" if may_be_folder and os.path.isdir(self._root / path) else None
