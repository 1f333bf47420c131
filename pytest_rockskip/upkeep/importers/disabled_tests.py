"""PyTorch's disabled tests: `{"test_name (__main__.Class)": [issue number, url, [platforms]]}`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from pytest_rockskip.messages import did_you_mean
from pytest_rockskip.skips.condition import ALWAYS, Clause, Condition
from pytest_rockskip.skips.pattern import split_node_id
from pytest_rockskip.upkeep.importers.entry import ListEntry, LooseMatch, SkipList, Why, issue_in
from pytest_rockskip.upkeep.importers.literals import Datum
from pytest_rockskip.upkeep.importers.node_ids import unittest_class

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
_DEVICE_AND_DTYPE = re.compile(
    r"(?:_(?:cpu|cuda|xpu|mps|meta|hpu|npu|xla|lazy))?_(?:bool|b?float\d+|u?int\d+|complex\d+)"
)


def recognises(root: Datum) -> bool:
    return any(_KEY.fullmatch((one.key or "").strip()) and one.kind == "list" for one in root.children)


def read(source: SkipList, root: Datum) -> Iterator[ListEntry]:
    # By key, because the order in a generated file changes from day to day.
    ordered = sorted(root.children, key=lambda value: value.key or "")
    return filter(None, (_entry_of(source, value) for value in ordered))


def _entry_of(source: SkipList, value: Datum) -> ListEntry | None:
    key, line, fields = value.key or "", value.line, value.children
    found = _KEY.fullmatch(key.strip())
    if found is None or not re.fullmatch(r"[^*:/\\]+", found[1]):
        source.leave_out(line, "not a test", f"{key!r} does not read like 'test_name (__main__.Class)'")
        return None
    if key != key.strip():
        source.warn(line, "spaces", f"{key!r} has leading or trailing spaces; removed them")
    # The copy that PyTorch's runner keeps has no issue number.
    if not (value.kind == "list" and len(fields) in (2, 3) and fields[-1].kind == "list"):
        source.leave_out(line, "bad value", f"the value of {key!r} is not [issue number, url, [platforms]]")
        return None
    when = _condition_of(source, line, fields[-1].children)
    if when is None:
        return None

    name, suite = found[1], unittest_class(*found.groups())
    if not suite:
        source.leave_out(line, "not a test", f"{key!r} names no class")
        return None
    return ListEntry(
        source=source,
        line=line,
        pattern=f"{suite}::{name}",
        why=Why("Disabled in PyTorch's CI", issue_in(fields[-2].text)),
        when=when,
        loose=LooseMatch((name, suite), partial(_is_variant, suite, name)),
    )


def _is_variant(suite: str, name: str, node_id: str) -> bool:
    """PyTorch takes the class as a prefix, and the name also with a dtype, or a device and a dtype."""
    *classes, test = split_node_id(node_id)[1]
    in_suite = any(found.startswith(suite) for found in classes)
    has_suffix = test.startswith(name) and _DEVICE_AND_DTYPE.fullmatch(test, len(name)) is not None
    return in_suite and (test == name or has_suffix)


def _condition_of(source: SkipList, line: int, platforms: list[Datum]) -> Condition | None:
    # Ascend writes [""] for every platform.
    named = [one.text for one in platforms if one.kind != "text" or one.text.strip()]
    if not named:
        return ALWAYS
    values: dict[str, dict[str, None]] = {}
    for platform in named:
        word = platform.strip().lower()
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
