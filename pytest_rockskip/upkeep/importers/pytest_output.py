"""pytest's own lines about failures, `FAILED id - Error`, as they are pasted from a terminal or a CI log."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_rockskip.upkeep.importers.entry import Entry, SkipList
from pytest_rockskip.upkeep.importers.failure_table import failure_entry, has_header, with_shared_reasons
from pytest_rockskip.upkeep.importers.node_ids import looks_like_test, mended_node_id

# Also as an editor or a web page shows them, without the escape character.
_COLOUR = re.compile(r"(?:\x1b|\^\[|␛|\ufffd)\[[0-9;?]*[A-Za-z]|\[(?:[01];)?(?:[01]|[39][0-9])m(?!\])")
_PYTEST_BANNER = re.compile(r"={3,} (?:test session starts|short test summary info|\d+ (?:failed|passed))")
# Whatever precedes the word is a timestamp, a job's name or a worker. PyTorch adds a duration after it.
_WORD = re.compile(
    r"(?<![^\s\]])(?:FAILED|ERROR|SUBFAIL(?:ED)?(?:\[[^\]]*\])? ?(?:\([^)]*\))?):? +(?:\[[\d.]+s\] +)?"
)
_VERBOSE_END = re.compile(r" (?:<- \S+ )?(?:FAILED|ERROR)(?: +\[[ \d.%s/]+\])*$")
_MAX_LINE_LENGTH = 10_000


def recognises(text: str) -> bool:
    """A log also names healthy tests, such as those that warned, so it must never pass for a list of ids."""
    lines = _lines(text)
    if any(map(_PYTEST_BANNER.search, lines)):
        return not has_header(text)
    return sum(_failure_on(line) is not None for line in lines) > sum(map(looks_like_test, lines))


def read(source: SkipList) -> Iterator[Entry]:
    source.imports_better = True
    failures: dict[str, dict[str, int]] = {}
    for number, line in enumerate(_lines(source.text), start=1):
        if failure := _failure_on(line):
            failures.setdefault(failure[0], {}).setdefault(failure[1], number)
    if not failures:
        raise source.error(
            None, "this is pytest's output, but no line reads 'FAILED id - Error'; run with -rfE"
        )
    entries = []
    for node_id, messages in failures.items():
        if len(messages) > 1:
            messages.pop("", None)  # The line that -v printed while the test ran.
        for message, number in messages.items():
            if message.startswith("[XPASS"):
                source.set_aside(number, "did not fail", f"{node_id} passed under an xfail marker")
                continue
            pattern = mended_node_id(source, number, node_id)
            # A file that cannot be imported has no tests to xfail.
            entries.append(
                failure_entry(source, number, pattern, _uncut(message), is_fatal="::" not in pattern)
            )
    return with_shared_reasons(entries)


def _lines(text: str) -> list[str]:
    lines = text.replace("\xa0", " ").split("\n")  # As a web page gives spaces.
    return [_COLOUR.sub("", line[:_MAX_LINE_LENGTH]).strip() for line in lines]


def _failure_on(line: str) -> tuple[str, str] | None:
    """The node id, and the message if there is one."""
    if (word := _WORD.search(line)) and not line.startswith("#"):
        node_id, message = _split(line[word.end() :])
        if looks_like_test(node_id) and re.search(r"::|\.py$", node_id):
            return node_id, message
    if (end := _VERBOSE_END.search(line)) and (separator := line.find("::")) > 0:
        node_id = line[:separator].split()[-1] + line[separator : end.start()]
        return (node_id, "") if looks_like_test(node_id) else None
    return None


def _split(text: str) -> tuple[str, str]:
    """Within the id's brackets, ` - ` is data."""
    depth = 0
    for found in re.finditer(r"[\[\]{}]| - ", text):
        if found[0] != " - ":
            depth += 1 if found[0] in "[{" else -1
        elif depth <= 0:
            return text[: found.start()], text[found.end() :].strip()
    return text, ""


def _uncut(message: str) -> str:
    """Without the word in which pytest cut it: half a number or path would not be seen to vary."""
    if not message.endswith("..."):
        return message
    head, _, _ = message.removesuffix("...").rpartition(" ")
    # Half a type's name may be that of its module, which a rule's `error` leaves out.
    return f"{head} ..." if head else ""
