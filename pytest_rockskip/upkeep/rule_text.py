"""Edits of the text of one rule, or of a table's head, that keep its comments and layout."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.pattern import parse_pattern
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.conditions import tables_of
from pytest_rockskip.upkeep.table_writer import ConditionDraft, quote, render_condition

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"|\'\'\'.*?'{3,5}|'[^']*\''''
_LIST_ITEM = re.compile(
    rf"#[^\n]*|(?P<indent>\n[ \t]*)?(?P<item>{_STRING}|\{{[^}}]*\}})"
    r"(?P<comma>\s*,)?[ \t]*(?P<remark>#[^\n]*)?",
    re.DOTALL,
)
_PLATFORMS = re.compile(r"""\s*\[\s*["']?platforms["']?\s*\]\s*(?:#.*)?""")
_TOKEN = re.compile(rf"#[^\n]*|{_STRING}|\w+|.", re.DOTALL)


@dataclass(frozen=True)
class RuleText:
    rule: Rule  # What `text` has to load as.
    text: str
    after: str = ""  # The blank lines, comments and any `[platforms]` up to the next rule.


def join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def as_sections(table: str) -> str:
    """A valid table with its `rule = [{...}]`, if it has that, as `[[rule]]` sections at the end."""
    tokens = _TOKEN.findall(table)
    depths = list(itertools.accumulate((token in "[{") - (token in "]}") for token in tokens))
    outermost = [index for index, token in enumerate(tokens) if not depths[index] and not token.isspace()]
    words = [tokens[index].strip("\"'") for index in outermost]
    pairs = list(itertools.pairwise(words))
    if ("rule", "=") not in pairs:
        return table
    key, equals, end = outermost[pairs.index(("rule", "=")) :][:3]
    head = "".join(tokens[:key]).rstrip(" \t") + "".join(tokens[end + 1 :]).lstrip(" \t").removeprefix("\n")
    inside = zip(tokens[equals + 1 : end], depths[equals + 1 : end], strict=True)
    return join_lines([head.rstrip("\n"), *_section_lines(inside)])


def _section_lines(tokens: Iterable[tuple[str, int]]) -> list[str]:
    """Each token comes with the depth after it: 1 in the list of rules, and 2 in a rule."""
    lines, line = [""], ""  # `line` is a blank once this line of the source has given a line.
    for token, depth in tokens:
        if depth == 2 and token == "{":
            # A blank line goes above the comments that introduce the rule.
            above = max(index for index, text in enumerate(lines) if not text.startswith("#"))
            lines[above + 1 : above + 1] = [""] if lines[above] else []
            lines.append("[[rule]]")
            line = " "
        elif depth > 2 or (depth == 2 and token not in (",", "\n")):
            line += token
        elif token[0] == "#" and line:
            lines[-1] += f"  {token}"
        elif token[0] == "#" or line.strip():
            lines.append(line.strip() or token)
            line = " " if line and token != "\n" else ""
        elif token == "\n":
            line = ""
    return lines


def cut(rule: Rule, lines: list[str]) -> RuleText:
    end = next((index for index, line in enumerate(lines) if _PLATFORMS.fullmatch(line)), len(lines))
    # A line that closes a multi-line string may look like a comment.
    while end > 1 and re.fullmatch(r"""\s*(?:#(?!.*(?:"{3}|'{3})).*)?""", lines[end - 1]):
        end -= 1
    return RuleText(rule, join_lines(lines[:end]), join_lines(lines[end:]))


def comments_in(text: str) -> Counter[str]:
    return Counter(token for token in _TOKEN.findall(text) if token[0] == "#")


@contextlib.contextmanager
def editing(rule: Rule) -> Iterator[None]:
    try:
        yield
    except TOMLKitError as error:
        cause = f"cannot edit this rule as it is laid out, and nothing was written ({error})"
        raise RockskipError(cause, rule.file, rule.line) from None


def _parse(text: str) -> tuple[tomlkit.TOMLDocument, Any]:
    document: Any = tomlkit.parse(text)
    return document, document["rule"][0]


def _list_text(value: Any) -> str:
    text: str = value.as_string()
    return text if isinstance(value, Array) else f"[{text}]"


def only(piece: RuleText, patterns: Collection[str]) -> RuleText:
    keeps = [pattern.text in patterns for pattern in piece.rule.patterns]
    if all(keeps):
        return piece
    remaining = iter(keeps)

    def filtered(found: re.Match[str]) -> str:
        if found["item"] is None or next(remaining):
            return found[0]
        # A comment that has the item's line to itself goes with it. NUL marks the place for now.
        remark = "" if found["indent"] else found["remark"] or ""
        return f"{found['indent'] or ''}\0{remark}"

    # tomlkit's own deletion and insertion go through the whole list for each item.
    document, fields = _parse(piece.text)
    text = _LIST_ITEM.sub(filtered, _list_text(fields["tests"]))
    text = re.sub(r"\n[ \t]*\0+(?=\n)|, *\0+(?=\]\Z)| *\0+(?=\n)", "", text)
    fields["tests"] = tomlkit.value(text.replace("\0", ""))
    rule = replace(piece.rule, patterns=tuple(itertools.compress(piece.rule.patterns, keeps)))
    return replace(piece, rule=rule, text=document.as_string())


def with_tests(piece: RuleText, tests: Sequence[str]) -> RuleText:
    present = {pattern.text for pattern in piece.rule.patterns}
    if not (tests := [test for test in tests if test not in present]):
        return piece
    document, fields = _parse(piece.text)
    fields["tests"] = tomlkit.value(_appended(_list_text(fields["tests"]), map(quote, tests)))
    rule = replace(piece.rule, patterns=(*piece.rule.patterns, *map(parse_pattern, tests)))
    return replace(piece, rule=rule, text=document.as_string())


def with_conditions(piece: RuleText, rule: Rule) -> RuleText:
    """With the `when` and `unless` of this rule."""
    text = piece.text
    for key, old, new in ("when", piece.rule.when, rule.when), ("unless", piece.rule.unless, rule.unless):
        if old != new:
            text = _with_condition(text, key, tables_of(old), tables_of(new))
    return replace(piece, rule=replace(piece.rule, when=rule.when, unless=rule.unless), text=text)


def _with_condition(text: str, key: str, old: list[ConditionDraft], new: list[ConditionDraft]) -> str:
    document, fields = _parse(text)
    field, lines = fields.get(key), [render_condition([table]) for table in new]
    if isinstance(field, Array) and old and new[: len(old)] == old:
        fields[key] = tomlkit.value(_appended(field.as_string(), lines[len(old) :]))
        return document.as_string()
    if field is not None and not isinstance(field, Array | InlineTable):
        del fields[key]  # Dotted keys, or a section of its own.
    fields[key] = tomlkit.value(render_condition(new))
    if lost := comments_in(text) - comments_in(document.as_string()):
        items = [*lost.elements(), *(f"{line}," for line in lines)]
        fields[key] = tomlkit.value("[\n" + join_lines(f"  {item}" for item in items) + "]")
    return document.as_string()


def _appended(text: str, items: Iterable[str]) -> str:
    """A TOML list with further items, one a line."""
    present = [found for found in _LIST_ITEM.finditer(text) if found["item"]]
    if "\n" not in text:
        return (
            "[\n" + join_lines(f"  {item}," for item in (*(found["item"] for found in present), *items)) + "]"
        )
    last = present[-1]
    if not last["comma"]:
        text = f"{text[: last.end('item')]},{text[last.end('item') :]}"
    body = text[:-1].rstrip()
    closing = text[len(body) :] if "\n" in text[len(body) :] else "\n]"
    indent = last["indent"] or "\n  "
    return body + "".join(f"{indent}{item}," for item in items) + closing


def with_names(head: str, key: str, names: Collection[str]) -> str:
    """With these added to the list of `tags` or `backends`."""
    if not names:
        return head
    # Apart from the comments that follow, which belong to the first rule.
    lines = head.split("\n")
    end = max(index for index, line in enumerate(lines) if line.strip()[:1] not in ("", "#")) + 1
    document: Any = tomlkit.parse(join_lines(lines[:end]))
    document.setdefault(key, [])
    document[key].extend(sorted(names))
    return str(document.as_string()) + "\n".join(lines[end:])
