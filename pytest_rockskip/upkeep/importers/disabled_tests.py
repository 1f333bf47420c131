"""PyTorch's disabled tests: `{"test_name (__main__.Class)": [issue number, url, [platforms]]}`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from pytest_rockskip.messages import did_you_mean
from pytest_rockskip.skips.condition import ALWAYS, Clause, Condition
from pytest_rockskip.skips.pattern import split_node_id
from pytest_rockskip.upkeep.importers.entry import Entry, Reach, SkipList, issue_in
from pytest_rockskip.upkeep.importers.node_ids import unittest_class

_MAX_NESTING = 16

_PLATFORMS = {
    "linux": ("os", "linux"),
    "mac": ("os", "macos"),
    "macos": ("os", "macos"),
    "win": ("os", "windows"),
    "windows": ("os", "windows"),
    "rocm": ("backend", "rocm"),
    "xpu": ("backend", "xpu"),
    "asan": ("tag", "asan"),
    "dynamo": ("tag", "dynamo"),
    "dynamo_wrapped": ("tag", "dynamo"),
    "inductor": ("tag", "inductor"),
    "slow": ("tag", "slow"),
}
_KEY = re.compile(r"(\S+)\s+\(([\w.]+(?:\{.*\})?)\)")
_ENTRY_LINE = re.compile(r'^[ \t]*"test\w* \([\w.]+\)":', re.MULTILINE)
# The closing quote is optional, so that a broken file is scanned once and not again from each quote.
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}:\n]')
_DEVICE_AND_DTYPE = re.compile(
    r"(?:_(?:cpu|cuda|xpu|mps|meta|hpu|npu|xla|lazy))?_(?:bool|b?float\d+|u?int\d+|complex\d+)"
)


def recognises(text: str) -> bool:
    return text.lstrip().startswith("{") or _ENTRY_LINE.search(text) is not None


def read(source: SkipList) -> Iterator[Entry]:
    lines = _lines_of_keys(source)
    try:
        # As pairs, since a dictionary would drop a repeated key.
        pairs = json.loads(source.text, object_pairs_hook=tuple, parse_int=str)
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"not valid JSON: {error.msg}") from None
    if not isinstance(pairs, tuple):
        raise source.error(1, "the disabled tests must be one JSON object")
    if pairs and not any(_KEY.fullmatch(key.strip()) for key, _ in pairs):
        raise source.error(lines[0], "not PyTorch's disabled tests: no key is like 'test_a (__main__.Class)'")

    first_lines: dict[str, int] = {}
    # By key, because the order in a generated file changes from day to day.
    for (key, value), line in sorted(zip(pairs, lines, strict=True), key=lambda found: found[0][0]):
        if key in first_lines:
            source.warn(
                line,
                "repeated",
                f"the key {key!r} is repeated, which dropped line {first_lines[key]}; imported both",
            )
        first_lines.setdefault(key, line)
        if entry := _entry_of(source, line, key, value):
            yield entry


def _lines_of_keys(source: SkipList) -> list[int]:
    lines, line, depth, string_line = [], 1, 0, 1
    for token in _TOKEN.findall(source.text):
        if token == "\n":
            line += 1
        elif token in "[]{}":
            depth += 1 if token in "[{" else -1
            if depth > _MAX_NESTING:
                raise source.error(line, f"nested deeper than the limit of {_MAX_NESTING} levels")
        elif token != ":":
            string_line = line
        elif depth == 1:
            lines.append(string_line)
    return lines


def _entry_of(source: SkipList, line: int, key: str, value: Any) -> Entry | None:
    found = _KEY.fullmatch(key.strip())
    if found is None or not re.fullmatch(r"[^*:/\\]+", found[1]):
        source.leave_out(line, "not a test", f"{key!r} does not read like 'test_name (__main__.Class)'")
        return None
    if key != key.strip():
        source.warn(line, "spaces", f"{key!r} has leading or trailing spaces; removed them")
    # The copy that PyTorch's runner keeps has no issue number.
    if not (isinstance(value, list) and len(value) in (2, 3) and isinstance(value[-1], list)):
        source.leave_out(line, "bad value", f"the value of {key!r} is not [issue number, url, [platforms]]")
        return None
    when = _condition_of(source, line, value[-1])
    if when is None:
        return None

    source.imports_better |= "{" in found[2]
    name, suite = found[1], unittest_class(*found.groups())
    if not suite:
        source.leave_out(line, "not a test", f"{key!r} names no class")
        return None
    return Entry(
        source=source,
        line=line,
        pattern=f"{suite}::{name}",
        reason="Disabled in PyTorch's CI",
        issue=issue_in(str(value[-2])),
        when=when,
        reach=Reach((name, suite), partial(_is_variant, suite, name)),
    )


def _is_variant(suite: str, name: str, node_id: str) -> bool:
    """PyTorch takes the class as a prefix, and the name also with a dtype, or a device and a dtype."""
    *classes, test = split_node_id(node_id)[1]
    in_suite = any(found.startswith(suite) for found in classes)
    has_suffix = test.startswith(name) and _DEVICE_AND_DTYPE.fullmatch(test, len(name)) is not None
    return in_suite and (test == name or has_suffix)


def _condition_of(source: SkipList, line: int, platforms: list[Any]) -> Condition | None:
    # Ascend writes [""] for every platform.
    named = [platform for platform in platforms if not isinstance(platform, str) or platform.strip()]
    if not named:
        source.imports_better |= bool(platforms)
        return ALWAYS
    values: dict[str, dict[str, None]] = {}
    for platform in named:
        word = platform.strip().lower() if isinstance(platform, str) else ""
        key, value = _PLATFORMS.get(word, ("tag", word))
        if not re.fullmatch(r"[\w.+-]+", word):
            source.warn(line, "platform", f"{platform!r} is not a platform; left out")
            continue
        if word not in _PLATFORMS:
            advice = did_you_mean(word, _PLATFORMS)
            source.warn(
                line, "platform", f"unknown platform {platform!r}, so it holds only under that tag{advice}"
            )
        values.setdefault(key, {})[value] = None
    alternatives = tuple((Clause(key, tuple(sorted(values[key]))),) for key in sorted(values))
    source.unreadable += not alternatives
    return Condition(alternatives) if alternatives else None
