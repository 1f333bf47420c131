"""The reader for a test's id anywhere in a line of text: lists, Markdown, options and pytest's output."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_rockskip.upkeep.importers import labels
from pytest_rockskip.upkeep.importers.entry import ListEntry, SkipList, Why, explained_by
from pytest_rockskip.upkeep.importers.node_ids import Mention, looks_like_test, mended_node_id, mentions_in

# Also as an editor or a web page shows them, without the escape character.
_COLOUR = re.compile(r"(?:\x1b|\^\[|␛|\ufffd)\[[0-9;?]*[A-Za-z]|\[(?:[01];)?(?:[01]|[39][0-9])m(?!\])")
_PYTEST_BANNER = re.compile(
    r"={3} (?:test session starts|short test summary info|warnings summary|FAILURES|\d+ (?:failed|passed))"
    r"|^\d+ (?:failed|passed)\b.{0,200} in \d",
    re.MULTILINE,
)
_OUTCOMES = r"FAILED|FAIL(?=:)|ERROR|SUBFAIL(?:ED)?|(?:SUB)?PASSED|X?PASS|SKIPPED|RERUN"
# Whatever precedes the word is a timestamp, a job's name or a worker. PyTorch adds a duration after it.
_OUTCOME_BEFORE = re.compile(
    rf"(?<![^\s\]])({_OUTCOMES})(?:\[[^\]]*\])?(?: ?\([^)]*\))?:? +(?:\[[\d.]+s\] +)?"
)
_OUTCOME_AFTER = re.compile(rf"(?:@\S+)? +(?:<- \S+ )?({_OUTCOMES})\b")
_WORDS_FOLLOW = re.compile(rf"[^\[\]]*\] +(?:{_OUTCOMES}|SKIP|XFAIL|[-(#]|\S*::).*\[")
# Most lines of a long list, in which there is nothing to search for.
_PLAIN_ID = re.compile(r"[A-Za-z][\w/]*\.py(?:::\w+)+")
_FAILED = ("FAIL", "ERROR", "SUBFAIL")

# Code is matched in order to be kept. Only a comment that starts a line or ends a row can span lines.
_HTML_COMMENT = re.compile(
    r"(`[^`\n]*`)|(?:^[ \t]*<!--|(?<=\|)[ \t]*<!--(?![^\n]*\|))(?s:.*?)(?:-->|\Z)|<!--(?:(?!<!--).)*?-->",
    re.MULTILINE,
)
_COMMENT = re.compile(r"(?:[-*]\s+)?(?:#|/[/*]|; |-- |% )")
_TICKS = ("\u2705", "\u2713", "\u2714", "\u2611")
_STRUCK_OUT = re.compile(rf"(?<!\w)(?:~~?(?![/\\\s])|\[[xX]\])|<(?:s|del|strike)>|{'|'.join(_TICKS)}")
_HEADING = re.compile(r"(#+ +|\[|\*\*)?([\w .,()/-]{1,80}?)(?:\]|:?\*\*|:)?")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_LOWEST_LEVEL = 7
_SHELL_BRANCH = re.compile(r"if (?:\[|.*; *then\b)|case \S+ in\b")
_SHELL_BRANCH_END = re.compile(r"(?:^|; *)(?:fi|esac)\b")


class _TextLine(NamedTuple):
    number: int
    written: str
    mentions: list[Mention]
    outcome: str = ""  # As pytest prints it.
    is_withdrawn: bool = False  # Commented, struck out or ticked.


def without_html_comments(markdown: str) -> str:
    """Every line keeps its number."""
    return _HTML_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), markdown)


def is_struck_out(text: str) -> bool:
    """Whether the text up to a test strikes it out or ticks it off."""
    return _STRUCK_OUT.search(text) is not None


def is_pytest_output(text: str) -> bool:
    return _PYTEST_BANNER.search(_COLOUR.sub("", text)) is not None


def read(source: SkipList, table_lines: Collection[int] = ()) -> Iterator[ListEntry]:
    """`table_lines` have been read as the rows of a table."""
    written = source.text.split("\n")
    texts = [text for text in map(str.strip, written) if text[:1] not in "#" and not text.endswith("@regexp")]
    is_bare = all(
        looks_like_test(text.partition(" #")[0].rstrip()) or looks_like_test(text) for text in texts
    )
    is_bare = is_bare and not any(text.startswith("<!--") for text in texts)
    shown = written if is_bare else without_html_comments(source.text).split("\n")
    lines = [
        (is_bare and _whole(number, text)) or _parsed(number, text, shown[number - 1])
        for number, text in enumerate(written, 1)
        if text.strip() and number not in table_lines
    ]
    named = [line for line in lines if line.mentions and not line.is_withdrawn]
    listed = sum(not line.outcome and not line.mentions[0].before for line in named)
    # A log also names healthy tests, such as those that warned, so it must never pass for a list.
    if is_pytest_output(source.text) or sum(bool(line.outcome) for line in named) > listed:
        entries = list(_failures(source, lines))
        if not (entries or table_lines or source.remarks):
            cause = "this is pytest's output, but no line reads 'FAILED id - Error'; run with -rfE"
            raise source.error(None, cause)
        yield from entries
    else:
        yield from _listed(source, [line for line in lines if not line.outcome], bool(table_lines))
        yield from _failures(source, [line for line in lines if line.outcome])


def _whole(number: int, written: str) -> _TextLine | None:
    """In a list of nothing but ids, the parameters may hold anything, even what looks like their end."""
    function, bracket, parameters = written.strip().partition("[")
    if not parameters.endswith("]") or _WORDS_FOLLOW.match(parameters) or not re.match(r"[\w.]", function):
        return None
    before, test, after = next(mentions_in(function), ("?", "", ""))
    if before or after or _OUTCOME_BEFORE.search(function):
        return None
    return _TextLine(number, written, [Mention("", test + bracket + parameters, "")])


def _parsed(number: int, written: str, shown: str) -> _TextLine:
    text = written.strip()
    if _PLAIN_ID.fullmatch(text) and shown == written:
        return _TextLine(number, written, [Mention("", text, "")])
    if not looks_like_test(text) or "\x1b" in text:  # An id's parameters may hold anything.
        text = _COLOUR.sub("", (shown.strip() or text).replace("\xa0", " "))
    word = _OUTCOME_BEFORE.search(text)
    word = word if word and "::" not in text[: word.start()] else None
    mentions = list(mentions_in(text[word.end() :] if word else text))
    before, test, rest = mentions[0] if mentions else ("", "", "")
    lead = re.split(r"::|\.py\b|\b[Tt]est[_A-Z]|\w/", text, maxsplit=1)[0]
    is_comment = not shown.strip() or _COMMENT.match(text) or " # " in before
    if is_comment or is_struck_out(f"{lead} {before}{test[:2]}") or rest.lstrip(" `|-").startswith(_TICKS):
        unmarked = re.sub(r"<!--|-->|[#~]|^//|</?\w+>", " ", text)
        return _TextLine(number, written, list(mentions_in(unmarked)), is_withdrawn=True)
    after = None if word else _OUTCOME_AFTER.match(rest)
    outcome = word or after
    mentions = [Mention("", test, "")] if after else mentions
    return _TextLine(number, written, mentions, outcome[1] if outcome else "")


def _listed(source: SkipList, lines: Sequence[_TextLine], has_table: bool) -> Iterator[ListEntry]:
    named = [line for line in lines if line.mentions and not line.is_withdrawn]
    is_plain = not has_table and all(map(_starts_with_its_test, named))
    comments: list[str] = []
    above: Why | None = None
    headings = _headings_in(lines, is_markdown=source.path.suffix == ".md" and not is_plain)
    sections: dict[int, str] = {}  # Those that the line is in, by level.
    branches, has_options = _branches_in(lines), "--deselect" in source.text
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        text = line.written.strip()
        if line.number in headings:
            level, name = headings[line.number]
            sections = {outer: sections[outer] for outer in sections if outer < level} | {level: name}
        if text.startswith("#") and not text.startswith("#!/"):
            comments.append(text)
        elif comments:
            above, comments = explained_by(comments), []
        healthy = next(filter(labels.says_healthy, sections.values()), "")
        if line.mentions and labels.says_passed(line.mentions[0].before):
            healthy = line.mentions[0].before.strip(" :")
        if line.is_withdrawn or not line.mentions or healthy:
            _account_for(source, line, is_plain and line.number not in headings, healthy)
            continue
        if line.written != line.written.rstrip() and not line.mentions[-1].after:
            source.warn(line.number, "spaces", f"{text!r} has trailing spaces; removed them")
        for before, test, after in line.mentions:
            if "::" not in test and following and following.mentions and _is_under(following, line):
                source.set_aside(line.number, "heading", f"{test} only heads the tests below it")
                continue
            if has_options and re.search(r"(?<![\w-])pytest ", before):
                source.set_aside(line.number, "selected", f"{test} is run here, and not deselected")
                continue
            entry = ListEntry(
                source=source,
                line=line.number,
                pattern=mended_node_id(source, line.number, test),
                why=above,
                unread=(*branches[line.number], *_conditions_in(sections.values(), before)),
                action="xfail" if "XFAIL" in before else None,
            )
            if found := labels.with_words(after, entry):
                yield found


def _conditions_in(sections: Iterable[str], before: str) -> Iterator[str]:
    yield from filter(labels.is_narrowing, sections)
    if before and (re.fullmatch(r"\w+:\S+", before) or labels.is_condition(before)):
        yield before.strip()


def _starts_with_its_test(line: _TextLine) -> bool:
    return line.written.strip()[0] == line.mentions[0].test[0] and not line.mentions[0].before


def _headings_in(lines: Sequence[_TextLine], *, is_markdown: bool) -> dict[int, tuple[int, str]]:
    """By line, the level and name of `gpu:`, `[gpu]` or a Markdown heading. Elsewhere `#` is a comment."""
    underlines = {line.number - 1: line.written[0] for line in lines if _UNDERLINE.fullmatch(line.written)}
    headings = {}
    for line in lines:
        text = line.written.strip()
        if line.mentions or not (found := _HEADING.fullmatch(text)):
            continue
        if text[0] == "#" or line.number in underlines:
            level = text.count("#") or 1 + (underlines[line.number] == "-")
            headings.update({line.number: (level, found[2])} if is_markdown else {})
        elif found[2] != text:
            headings[line.number] = _LOWEST_LEVEL, found[2]
    # A title is about the whole file, as the file's name is.
    tops = [number for number, (level, _) in headings.items() if level == 1]
    return {number: heading for number, heading in headings.items() if [number] != tops}


def _branches_in(lines: Sequence[_TextLine]) -> dict[int, tuple[str, ...]]:
    """By line, a name for each `if` or `case` of a shell script that it is in."""
    branches: dict[int, tuple[str, ...]] = {}
    around: tuple[str, ...] = ()
    for line in lines:
        text = line.written.strip()
        if _SHELL_BRANCH.match(text):
            around += (f"the branch at line {line.number}",)
        elif around and re.match(r"el(?:se|if)\b|[^\s(]+\)", text):
            around = (*around[:-1], f"the branch at line {line.number}")
        branches[line.number] = around
        if around and _SHELL_BRANCH_END.search(text):
            around = around[:-1]
    return branches


def _is_under(line: _TextLine, parent: _TextLine) -> bool:
    def indent(text: str) -> int:
        return len(text) - len(text.lstrip())

    return not _starts_with_its_test(line) and indent(line.written) > indent(parent.written)


def _account_for(source: SkipList, line: _TextLine, is_plain: bool, section: str) -> None:
    """Count a line that gives no entry. Prose is passed over, unless all other lines are ids."""
    text = line.written.strip()
    if line.is_withdrawn and text.startswith("#"):
        source.not_meant += any("::" in one.test or not one.after for one in line.mentions)
    elif line.is_withdrawn and line.mentions:
        source.set_aside(line.number, "struck out", "the line is struck out, ticked or in a comment")
    elif line.mentions:
        source.set_aside(line.number, "section", f"the section {section!r} is not one of failures")
    elif not line.is_withdrawn and re.search(
        r"\w" if is_plain else r"::|\btest_|\w/\S* SKIP\b|--ignore|--deselect", text
    ):
        source.leave_out(line.number, "not a test", f"{text[:200]!r} is not a test's name or id")


def _failures(source: SkipList, lines: Sequence[_TextLine]) -> Iterator[ListEntry]:
    """The failures in pytest's output. Each other test that it names counts once as left out."""
    failures: dict[str, dict[str, int]] = {}
    others = set()
    for line in lines:
        before, test, after = line.mentions[0] if line.mentions else ("", "", "")
        test = re.sub(r"@[\w.-]+$", "", test)  # xdist's group.
        message = re.fullmatch(r"(?:@\S+)?(?: +- *(.*))?", after.rstrip())
        if not line.outcome.startswith(_FAILED):
            others.add(test if "::" in test else "")
        elif message and not before and re.search(r"::|\.py$", test):
            failures.setdefault(test, {}).setdefault(_uncut(message[1] or ""), line.number)
        elif re.search(r"\.py\S*::", line.written) and not before:
            source.leave_out(line.number, "not a test", "cannot tell where the id on this line ends")
        else:
            others.add(test if "::" in test else "")
    source.not_meant += len(others - {"", *failures})
    for test, messages in failures.items():
        if len(messages) > 1:
            messages.pop("", None)  # The line that -v printed while the test ran.
        for failure, number in messages.items():
            if failure.startswith("[XPASS"):
                source.set_aside(number, "did not fail", f"{test} passed under an xfail marker")
                continue
            entry = ListEntry(source=source, line=number, failure=failure)
            # A file that cannot be imported has no tests to xfail.
            action = None if "::" in test else "skip"
            yield replace(entry, pattern=mended_node_id(source, number, test), action=action)


def _uncut(message: str) -> str:
    """Without the word in which pytest cut it: half a number or path would not be seen to vary."""
    if not message.endswith("...") or message.startswith("[XPASS"):
        return message
    head, _, _ = message.removesuffix("...").rpartition(" ")
    # Half a type's name may be that of its module, which a rule's `error` leaves out.
    return f"{head} ..." if head else ""
