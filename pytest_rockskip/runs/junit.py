"""Reading JUnit XML as a stream: pytest's, and the dialect of PyTorch's test runner."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import cache, lru_cache
from pathlib import Path
from typing import TextIO
from xml.parsers import expat

from pytest_rockskip.files import MEGABYTE
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.runs.node_ids import dotted_form
from pytest_rockskip.runs.printed_errors import errors_in, last_exception, outcome_of
from pytest_rockskip.runs.result import (
    COMMIT,
    ERRORS,
    MAX_PIECE_MEGABYTES,
    NODE_ID,
    PARITY,
    PLATFORM,
    RUINED_BY,
    TIME_FORMAT,
    Excuse,
    JUnitName,
    OtherFormatError,
    Outcome,
    Result,
    Run,
    rule_excuse,
)
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.raised import Raised

MAX_DEPTH = 100

# How pytest spells the characters that XML forbids.
_ESCAPED = re.compile(r"#x(0[0-8BCEF]|1[0-9A-F]|7F)")
# What pytest writes into a `skipped` element, before the reason.
_SKIPPED_AT = re.compile(r"(.+?:\d+): ")
_PASSED = Outcome.PASSED  # Looking it up in the enum is slow, and is done for every case.
_UNFAILING = (Outcome.PASSED, Outcome.SKIPPED, Outcome.XFAILED, Outcome.NOT_RUN)


def read_junit(text: TextIO, path: Path) -> Iterator[Result]:
    parser = expat.ParserCreate()
    reader = _JUnitReader(path, parser)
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
            yield from reader.take_results()
    except expat.ExpatError as error:
        raise RockskipError(f"not valid XML: {expat.ErrorString(error.code)}", path, error.lineno) from None
    try:
        parser.Parse("", True)
    except expat.ExpatError as error:
        cause = f"the XML is cut off or not valid ({expat.ErrorString(error.code)})"
        raise RockskipError(cause, path, error.lineno) from None
    yield from reader.take_results()


@dataclass(slots=True)
class _Case:
    name: JUnitName
    duration: float
    properties: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    rerun_errors: list[str] = field(default_factory=list)
    outcome: Outcome = Outcome.PASSED
    real_errors: list[Raised] | None = None
    excuse: Excuse | None = None


@dataclass
class _SuiteElement:
    """Held until it ends, because its platform may come last and a test may have several cases.

    A case with no failure in it is a pass, or an attempt that pytest-rerunfailures went on to repeat.
    Only the suite's totals tell which, since they leave such attempts out.
    """

    passes_in_totals: int | None
    time: str
    commit: str
    parity: str = ""
    platforms: set[str] = field(default_factory=set)
    # The cases with nothing in them, which are most: each name's duration, and how often it came again.
    empty: dict[JUnitName, float] = field(default_factory=dict)
    repeats: Counter[JUnitName] = field(default_factory=Counter)
    cases: defaultdict[JUnitName, list[_Case]] = field(default_factory=lambda: defaultdict(list))

    def results(self, inherited: set[str]) -> Iterator[Result]:
        run_on = cache(lambda platform: Run(platform, self.time, self.commit, parity=self.parity))
        cases = [case for of_name in self.cases.values() for case in of_name]
        labels = {case.properties[PLATFORM] for case in cases if PLATFORM in case.properties}
        named = self.platforms or inherited or labels
        platform = min(named) if len(named) == 1 else None
        passes = (
            len(self.empty) + self.repeats.total() + sum(case.outcome is Outcome.PASSED for case in cases)
        )
        attempts = 0 if self.passes_in_totals is None else passes - self.passes_in_totals

        run = run_on(platform)
        for name, duration in self.empty.items():
            if len(named) > 1:
                yield Result("", Outcome.NOT_RUN, run=run, junit_name=name)  # A pass that cannot be placed.
                continue
            again = self.cases.get(name, ()) if attempts else ()
            later = again and [case for case in again if case.properties.get(PLATFORM, platform) == platform]
            if not later:
                yield Result("", _PASSED, run=run, duration=duration, junit_name=name)
            if attempts > 0 and (later[-1].outcome is _PASSED if later else name in self.repeats):
                yield Result("", Outcome.FAILED, run=run, junit_name=name)
        for of_name in self.cases.values():
            # pytest splits a test that also fails in its teardown, and may label only one of the cases.
            shared = {PLATFORM: platform} | {k: v for case in of_name for k, v in case.properties.items()}
            by_platform = defaultdict(list)
            for case in of_name:
                default = platform if self.platforms else shared[PLATFORM]
                by_platform[case.properties.get(PLATFORM, default)].append(case)
            for where, in_order in by_platform.items():
                yield from _results_of(
                    in_order, shared.get(NODE_ID), run_on(where), has_attempts=attempts > 0
                )


def _results_of(cases: list[_Case], node_id: str | None, run: Run, *, has_attempts: bool) -> Iterator[Result]:
    """The cases of one name on one platform."""
    # The property is masked, and the message is not.
    real = tuple(dict.fromkeys(error for case in cases for error in case.real_errors or ()))
    ruined_by = next((case.properties[RUINED_BY] for case in cases if RUINED_BY in case.properties), None)

    def result(case: _Case, outcome: Outcome) -> Result:
        test = case.properties.get(NODE_ID, node_id) or ""
        return Result(
            test, outcome, run=run, duration=case.duration, excuse=case.excuse, junit_name=case.name
        )

    def failure(case: _Case, outcome: Outcome, printed: list[str]) -> Result:
        errors = real or tuple(Raised(text).stored() for text in printed)
        # With pytest-rerunfailures, only the list of errors shows that an earlier attempt timed out.
        if outcome_of([error.text for error in errors]) is Outcome.TIMED_OUT:
            outcome = Outcome.TIMED_OUT
        return replace(result(case, outcome), errors=errors, excuse=None, ruined_by=ruined_by)

    for case in cases:
        if case.rerun_errors:
            yield failure(case, outcome_of(case.rerun_errors), case.rerun_errors)
        if case.outcome not in _UNFAILING:
            yield failure(case, case.outcome, case.errors)
        elif case.outcome is not Outcome.PASSED or case is cases[-1]:
            yield result(case, case.outcome)
    last = cases[-1]
    passed_at_last = has_attempts and len(cases) > 1 and last.outcome is Outcome.PASSED
    if passed_at_last or (real and last.outcome in _UNFAILING):
        yield failure(last, Outcome.FAILED, [])


class _JUnitReader:
    def __init__(self, path: Path, parser: expat.XMLParserType) -> None:
        self.path, self.parser = path, parser
        self.ended: list[Iterator[Result]] = []
        self.depth = 0
        self.suites: list[_SuiteElement] = []
        self.case: _Case | None = None
        self.message: str | None = None  # Of the failure or the skip that is being read.
        self.traceback = ""

    def take_results(self) -> Iterator[Result]:
        """The results of the suites that have ended."""
        while self.ended:
            yield from self.ended.pop(0)

    def error(self, cause: str) -> RockskipError:
        return RockskipError(cause, self.path, self.parser.CurrentLineNumber)

    def doctype(self, name: str, system_id: str | None, public_id: str | None, has_subset: bool) -> None:
        if has_subset:
            raise self.error("its DOCTYPE may declare entities, whose expansion is refused; remove it")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(f"nested deeper than the limit of {MAX_DEPTH} levels")
        if tag == "testcase" and self.suites:
            # pytest leaves a case without a name behind when it is interrupted.
            if attributes.get("name"):
                self.case = _Case(_name_of(attributes), _duration_of(attributes))
        elif tag in ("testsuite", "testsuites"):
            outer = self.suites[-1] if self.suites else _SuiteElement(None, "", "")
            time = _time_of(attributes.get("timestamp", "")) or outer.time
            self.suites.append(_SuiteElement(_passes_in_totals(attributes), time, outer.commit, outer.parity))
        elif not self.suites:
            raise OtherFormatError(f"not JUnit XML: it starts with <{tag}>, not <testsuites>", self.path)
        elif tag == "property":
            self._property(attributes.get("name"), _unescape(attributes.get("value", "")))
        elif self.case is not None and tag in ("failure", "error", "rerun"):
            self.message, self.traceback = _unescape(attributes.get("message", "")), ""
        elif self.case is not None and tag == "skipped" and self.case.outcome is Outcome.PASSED:
            message = _unescape(attributes.get("message", ""))
            is_xfail = attributes.get("type") == "pytest.xfail" and not message.startswith("[NOTRUN]")
            self.case.outcome = Outcome.XFAILED if is_xfail else Outcome.SKIPPED
            self.message, self.traceback = message, ""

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
            self.ended.append(suite.results(inherited))
        elif self.case is None:
            return
        elif tag == "testcase":
            case, self.case = self.case, None
            if case.outcome is _PASSED and not case.properties and not case.rerun_errors:
                suite = self.suites[-1]
                if case.name in suite.empty:
                    suite.repeats[case.name] += 1
                suite.empty[case.name] = case.duration
            else:
                self.suites[-1].cases[case.name].append(case)
        elif self.message is not None and tag in ("failure", "error", "rerun"):
            _note_failure(self.case, tag, self.message, _unescape(self.traceback))
            self.message = None
        elif self.message is not None and tag == "skipped":
            _note_skip(self.case, self.message, _unescape(self.traceback))
            self.message = None

    def _property(self, name: str | None, value: str) -> None:
        if self.case is None:
            if name == PLATFORM:
                self.suites[-1].platforms.add(value)
            elif name == COMMIT:
                self.suites[-1].commit = value
            elif name == PARITY:
                self.suites[-1].parity = value
        elif name in (PLATFORM, NODE_ID, RUINED_BY):
            self.case.properties[name] = value
        elif name == ERRORS:
            try:
                errors = json.loads(value)
            except (ValueError, RecursionError):
                errors = None
            if not isinstance(errors, list):
                raise self.error(f"the property {ERRORS} must be a JSON list of errors")
            try:
                # Earlier releases did not mask them.
                self.case.real_errors = [Raised.from_json(error).stored() for error in errors]
            except RockskipError as error:
                raise self.error(f"in the property {ERRORS}: {error}") from None


def _note_skip(case: _Case, message: str, details: str) -> None:
    if message == "collection skipped":
        case.name = _name_of_file(case.name)
        # pytest writes the repr of a tuple: the file, the line and the reason.
        found = re.fullmatch(r"""\(['"](.*?)['"], (\d+), ['"](?:Skipped: )?(.*)['"]\)""", details.strip())
        message, details = (found[3], f"{found[1]}:{found[2]}: ") if found else (message, "")
    case.excuse = _excuse(message, found[1] if (found := _SKIPPED_AT.match(details)) else "")


@lru_cache(maxsize=4096)  # One rule or marker may skip thousands of tests.
def _excuse(message: str, place: str) -> Excuse:
    return rule_excuse(masked(message)) or Excuse(False, masked(place), masked(message))


def _note_failure(case: _Case, tag: str, message: str, traceback: str) -> None:
    if message == "internal error" or traceback.startswith("Different tests were collected"):
        case.outcome = Outcome.NOT_RUN  # The run's failure, filed as if it were a test's.
    elif message == "collection failure":
        case.name = _name_of_file(case.name)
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
    if "file" in attributes:
        module = dotted_form(attributes["file"].replace("\\", "/"))
        # pytest's own `file` is where the function is defined, which may be a base class's module. It
        # comes with a `line`. PyTorch's runner moves all but the last part of `classname` into `file`.
        is_pytests = "." in dotted or dotted == module or ("line" in attributes and not dotted[:1].isupper())
        # A file that could not be collected has no `classname`, and its module as `name`.
        if module and not is_pytests and (dotted or name != module):
            return JUnitName(f"{module}.{dotted}".rstrip("."), name, from_pytorch=True)
    return JUnitName(dotted, name)


def _name_of_file(name: JUnitName) -> JUnitName:
    return name._replace(dotted=".".join(filter(None, name[:2])), name="")


def _duration_of(attributes: dict[str, str]) -> float:
    try:
        return float(attributes.get("time", 0))
    except ValueError:
        return 0.0


def _time_of(stamp: str) -> str:
    """The time in UTC. Before version 8.3 pytest names no zone, so this machine's is assumed."""
    try:
        time = datetime.fromisoformat(stamp.replace("Z", "+00:00")).astimezone(timezone.utc)
    except (ValueError, OverflowError, OSError):
        return ""
    return time.strftime(TIME_FORMAT)


def _passes_in_totals(attributes: dict[str, str]) -> int | None:
    try:
        others = sum(int(attributes.get(key, "0")) for key in ("failures", "errors", "skipped"))
        return int(attributes["tests"]) - others
    except (KeyError, ValueError):
        return None


def _unescape(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text) if "#x" in text else text
