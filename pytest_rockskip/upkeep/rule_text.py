"""Edits of the text of one rule, or of a table's head, that keep its comments and layout."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.condition import Condition
from pytest_rockskip.skips.rule import FIELDS, Expectation, Rule
from pytest_rockskip.skips.toml_lines import load_toml
from pytest_rockskip.upkeep.conditions import tables_of
from pytest_rockskip.upkeep.table_writer import quote, render_condition, render_expectation

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"|\'\'\'.*?'{3,5}|'[^']*\''''
_LIST_ITEM = re.compile(
    rf"#[^\n]*|(?P<indent>\n[ \t]*)?(?P<item>{_STRING}|\{{[^}}]*\}})"
    r"(?P<comma>\s*,)?[ \t]*(?P<remark>#[^\n]*)?",
    re.DOTALL,
)
_LISTS = ("tests", "error", "at", "subtests")
_SCALARS = ("action", "within", "finite", "reason")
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
def _editing(rule: Rule) -> Iterator[None]:
    try:
        yield
    except TOMLKitError as error:
        cause = f"cannot edit this rule as it is laid out, and nothing was written ({error})"
        raise RockskipError(cause, rule.file, rule.line) from None


def rewritten(piece: RuleText, rules: Sequence[Rule]) -> list[RuleText]:
    """The text of each of the rules that take this one's place, in time that is linear in their length.

    The first keeps its layout. In the others, an item of a list brings the comments above and beside it.
    """
    with _editing(piece.rule):
        skeleton, fields = _taken_apart(piece.text)
        lists = {key: _List(fields[key]) for key in _LISTS if key in fields}
        texts, has_gained = list[str](), False
        for rule in rules:
            values = dict(fields)
            for key, new in _changed_lists(piece.rule, rule).items():
                known = lists.get(key)
                has_gained = has_gained or not known or not known.holds(new)
                if known and (known.has_comments or key == "tests" or known.holds_any(new)) and new:
                    values[key] = known.copy(new) if texts else known.edited(new)
                else:
                    values[key] = render_expectation(rule)[key]
            values |= _changed_scalars(piece.rule, rule)
            text = skeleton
            for key in ("when", "unless"):
                if (old_condition := getattr(piece.rule, key)) != getattr(rule, key):
                    text = _with_condition(text, key, old_condition, getattr(rule, key))
            texts.append(_put_together(text, values))
    # What was said of an item that is lifted goes with it. Not so where others replace it.
    if has_gained and (lost := comments_in(piece.text) - comments_in("".join(texts))):
        header, _, body = texts[0].partition("\n")
        texts[0] = join_lines([header, *lost.elements()]) + body
    afters = [*["\n"] * (len(rules) - 1), piece.after]
    return list(map(RuleText, rules, texts, afters))


def _changed_lists(old: Rule, new: Rule) -> dict[str, Sequence[str]]:
    changed = {key: getattr(new, key) or () for key in _LISTS[1:] if getattr(old, key) != getattr(new, key)}
    if old.patterns != new.patterns:
        changed["tests"] = [pattern.text for pattern in new.patterns]
    return changed


def _changed_scalars(old: Rule, new: Rule) -> dict[str, str]:
    values = {"action": quote(new.action), "reason": quote(new.reason)}
    values |= render_expectation(Expectation(within=new.within, finite=new.finite))
    return {key: values[key] for key in _SCALARS if getattr(old, key) != getattr(new, key)}


class _Field(NamedTuple):
    line: int  # Where its line starts.
    start: int
    end: int


def _fields_in(text: str) -> dict[str, _Field]:
    """Where the value of each of a rule's own keys stands."""
    fields: dict[str, _Field] = {}
    key, line, start, end, depth = "", 0, None, 0, 0
    for found in _TOKEN.finditer(text, text.index("\n")):
        token = found[0]
        if token == "\n" and not depth:
            if start is not None:
                fields[key] = _Field(line, end - len(text[start:end].lstrip()), end)
            key, line, start = "", found.end(), None
        elif token.isspace() or token[0] == "#":
            continue
        elif start is not None:
            depth += (token in "[{") - (token in "]}")
            end = found.end()
        elif token == "[":  # A section such as [rule.when].
            break
        elif token == "=":
            start = found.end()
        else:
            key += token.strip("\"'")
    return fields


def _taken_apart(text: str) -> tuple[str, dict[str, str]]:
    """The rule with a 0 for each value that may be long, and those values. tomlkit is slow on long lists."""
    fields = {key: field for key, field in _fields_in(text).items() if key in _LISTS}
    values = {key: text[field.start : field.end] for key, field in fields.items()}
    return _put_together(text, dict.fromkeys(values, "0")), values


def _put_together(text: str, values: Mapping[str, str]) -> str:
    """With these values. A new key goes before the next one in the usual order; an empty value drops it."""
    fields = _fields_in(text)
    edits = []
    for order, key in enumerate(FIELDS):
        field, value = fields.get(key), values.get(key)
        if field and value is not None:
            line_end = text.index("\n", field.end) + 1
            edits.append(
                (field.start, order, field.end, value) if value else (field.line, order, line_end, "")
            )
        elif value:
            before = next(fields[later] for later in FIELDS[order:] if later in fields)
            indent = text[before.line : before.start].removesuffix(text[before.line : before.start].lstrip())
            edits.append((before.line, order, before.line, f"{indent}{key} = {value}\n"))
    parts, position = [], 0
    for start, _, end, value in sorted(edits):
        parts += [text[position:start], value]
        position = end
    return "".join([*parts, text[position:]])


class _List:
    """A TOML list of strings, or a single string, as somebody has laid it out."""

    def __init__(self, text: str) -> None:
        self._text = text if text.startswith("[") else f"[{text}]"
        self._values = [value.strip() for value in load_toml(f"list = {self._text}", "")[0]["list"]]
        self._items: dict[str, tuple[re.Match[str], list[str]]] = {}  # With the comments that head each.
        heading: list[str] = []
        values, follows_item = iter(self._values), False
        for found in _LIST_ITEM.finditer(self._text):
            if found["item"]:
                self._items[next(values)] = found, heading
            elif follows_item:
                heading = [found[0]]
            else:
                heading.append(found[0])
            follows_item = bool(found["item"])
        self._indent = next((found["indent"] for found, _ in self._items.values()), None) or "\n  "
        self.has_comments = bool(comments_in(text))

    def holds(self, values: Iterable[str]) -> bool:
        return all(value in self._items for value in values)

    def holds_any(self, values: Iterable[str]) -> bool:
        return any(value in self._items for value in values)

    def edited(self, values: Collection[str]) -> str:
        """With just these values, and otherwise as it is."""
        keeps = map(set(values).__contains__, self._values)

        def filtered(found: re.Match[str]) -> str:
            if found["item"] is None or next(keeps):
                return found[0]
            # A comment that has the item's line to itself goes with it. NUL marks the place for now.
            remark = "" if found["indent"] else found["remark"] or ""
            return f"{found['indent'] or ''}\0{remark}"

        text = _LIST_ITEM.sub(filtered, self._text)
        # Each run of marks becomes one first, or the search below would start anew within it.
        text = re.sub(r"\n[ \t]*\0(?=\n)|, *\0(?=\]\Z)| *\0(?=\n)", "", re.sub("\0+", "\0", text))
        added = [quote(value) for value in values if value not in self._items]
        text = text.replace("\0", "")
        return _appended(text, added, self._indent) if added else text

    def copy(self, values: Sequence[str]) -> str:
        """A further list of these values."""
        lines, items, indent, last_heading = [], [], self._indent, None
        for value in values:
            found, heading = self._items.get(value, (None, []))
            items.append(found["item"] if found else quote(value))
            remark = f"  {found['remark']}" if found and found["indent"] and found["remark"] else ""
            lines += [indent + comment for comment in heading if heading is not last_heading]
            lines.append(f"{indent}{items[-1]},{remark}")
            last_heading = heading
        is_one_line = "\n" not in self._text and (len(values) == 1 or self.holds(values))
        return f"[{', '.join(items)}]" if is_one_line else "[" + "".join(lines) + "\n]"


@lru_cache(maxsize=64)
def _with_condition(text: str, key: str, before: Condition, after: Condition) -> str:
    document: Any = tomlkit.parse(text)
    fields, old, new = document["rule"][0], tables_of(before), tables_of(after)
    field, lines = fields.get(key), [render_condition([table]) for table in new]
    if isinstance(field, Array) and old and new[: len(old)] == old:
        fields[key] = tomlkit.value(_appended(field.as_string(), lines[len(old) :]))
        return str(document.as_string())
    if field is not None and not isinstance(field, Array | InlineTable):
        del fields[key]  # Dotted keys, or a section of its own.
    fields[key] = tomlkit.value(render_condition(new))
    if lost := comments_in(text) - comments_in(document.as_string()):
        items = [*lost.elements(), *(f"{line}," for line in lines)]
        fields[key] = tomlkit.value("[\n" + join_lines(f"  {item}" for item in items) + "]")
    return str(document.as_string())


def _appended(text: str, items: Iterable[str], indent: str = "\n  ") -> str:
    """A TOML list with further items, one a line."""
    present = [found for found in _LIST_ITEM.finditer(text) if found["item"]]
    if "\n" not in text:
        items = [*(found["item"] for found in present), *items]
        return (
            f"[{items[0]}]" if len(items) == 1 else "[\n" + join_lines(f"  {item}," for item in items) + "]"
        )
    last = present[-1] if present else None
    if last and not last["comma"]:
        text = f"{text[: last.end('item')]},{text[last.end('item') :]}"
    body = text[:-1].rstrip()
    closing = text[len(body) :] if "\n" in text[len(body) :] else "\n]"
    indent = (last and last["indent"]) or indent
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
