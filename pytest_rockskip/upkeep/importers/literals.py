"""Reading YAML, JSON and Python's literals as one tree, with lines and comments. Nothing is run."""

from __future__ import annotations

import ast
import io
import json
import re
import tokenize
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import yaml

from pytest_rockskip.upkeep.importers.entry import SkipList, Why, explained_by, with_trailing

# YAML's aliases can make a short file stand for a huge tree.
_MAX_ALIASED = 1_000_000

_STARTS_A_NAME = re.compile(r"\s*(?:test|Test|\(|[\w./-]+\.py::)")
_NAMES_A_TEST = re.compile(r"::|test_\w")
_AWAITS_MORE = re.compile(r"(?:\b(?:and|or|not)|[(:/])\s*$")


@dataclass(slots=True)
class Datum:
    """A value. An `atom` is a number, a boolean or, with no text, None. `code` is what is not a literal."""

    kind: Literal["text", "atom", "list", "mapping", "code"]
    line: int
    text: str = ""  # Of code, the names that it uses.
    children: list[Datum] = field(default_factory=list)  # Of code, the strings in it that mention a test.
    key: str | None = None
    why: Why | None = None
    was_in_force: bool = True  # False if a mistake kept the other tool from seeing it.

    @property
    def size(self) -> int:
        """How many entries are lost with it."""
        return sum(child.size for child in self.children) or 1


def read_literals(source: SkipList, language: str) -> Datum:
    """A Python file is a mapping of its variables, with its other statements as code."""
    reader = _YamlReader(source) if language == "yaml" else _PythonReader(source, language == "json")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A Windows path is full of invalid escapes.
            root = reader.read()
        _Explainer(source, reader.comments).explain(root, is_top=True)
    except SyntaxError as error:
        advice = "; write a Windows path with forward slashes" if "unicodeescape" in error.msg else ""
        raise source.error(error.lineno, f"not valid Python: {error.msg}{advice}") from None
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"not valid JSON: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise source.error(line, f"not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise source.error(None, f"cannot be read: {str(error).splitlines()[0]}") from None
    except (RecursionError, MemoryError):
        raise source.error(None, "nested too deeply to read") from None
    return root


class _Explainer:
    """Gives each value the reason in its comments, and reports repeated keys."""

    def __init__(self, source: SkipList, comments: dict[int, str]) -> None:
        self._source, self._comments, self._lines = source, comments, source.text.split("\n")

    def explain(self, parent: Datum, is_top: bool = False) -> None:
        last = {child.key: child for child in parent.children}
        above, previous_line = parent.why, 0 if is_top else parent.line
        for child in parent.children:
            # A comment serves the entries below it, but only one section. At the top it is about the file.
            is_entry = child.key is None or "::" in child.key
            above = above if is_entry else parent.why
            if child.line > previous_line and (is_entry or not is_top):
                above = self._above(child.line, parent.why, above)
            previous_line = child.line
            own = self._comments.get(child.line, "") if child.kind == "text" else ""
            child.why = with_trailing(above, own)
            is_replaced = child.key is not None and last[child.key] is not child
            if is_replaced and (child.children or is_entry):
                problem = f"the key {child.key!r} is repeated, which drops the one on line {child.line}"
                self._source.warn(last[child.key].line, "repeated", f"{problem}; imported both")
            child.was_in_force &= parent.was_in_force and not is_replaced
            self.explain(child)

    def _above(self, line: int, outer: Why | None, current: Why | None) -> Why | None:
        first = min(line, len(self._lines))
        while self._comments and first > 1 and self._lines[first - 2].lstrip()[:1] in ("", "#"):
            first -= 1
        block = [self._comments[number] for number in range(first, line) if number in self._comments]
        return (explained_by(block) or outer) if block else current


class _YamlReader:
    def __init__(self, source: SkipList) -> None:
        self._source, self._lines = source, source.text.split("\n")
        self._budget = len(source.text) + _MAX_ALIASED
        self.comments = {n: line.strip() for n, line in enumerate(self._lines, 1) if re.match(r"\s*#", line)}

    def read(self) -> Datum:
        # Not libyaml's loader, which overflows the stack on deep nesting.
        documents = list(map(self._datum, yaml.compose_all(self._source.text, yaml.SafeLoader)))
        return documents[0] if len(documents) == 1 else Datum("list", 0, children=documents)

    def _datum(self, node: yaml.Node, key: yaml.Node | None = None) -> Datum:
        self._budget -= 1
        if self._budget < 0:
            raise self._source.error(None, f"its aliases stand for more than {_MAX_ALIASED:,} values")
        datum = Datum("list", (key or node).start_mark.line + 1)
        datum.key = key.value if isinstance(key, yaml.ScalarNode) else None
        if isinstance(node, yaml.MappingNode):
            datum.kind, datum.children = "mapping", [self._datum(value, name) for name, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            datum.children = list(map(self._datum, node.value))
        elif node.tag.endswith((":null", ":bool", ":int", ":float")):
            datum.kind, datum.text = "atom", "" if node.tag.endswith(":null") else node.value.lower()
        else:
            datum.kind, datum.text, end = "text", node.value, node.end_mark
            rest = "".join(self._lines[end.line : end.line + 1])[end.column : end.column + 2000]
            if end.column and (comment := re.match(r"[\s,\]}]*(#.*)", rest)):
                self.comments[end.line + 1] = comment[1]
        return datum


class _PythonReader:
    """It reads JSON too, which Python's parser gives the lines of."""

    def __init__(self, source: SkipList, is_json: bool) -> None:
        self._source, self._is_json = source, is_json
        self._lines = source.text.encode().split(b"\n")
        self._strings: dict[str, str] = {}
        self.comments: dict[int, str] = {}

    def read(self) -> Datum:
        text = self._source.text
        if self._is_json:
            json.loads(text, parse_int=str)
            # Python lacks JSON's escape for a slash.
            text = re.sub(r"\\(.)", lambda found: "/" if found[1] == "/" else found[0], text)
            return self._datum(ast.parse(f"({text})", mode="eval").body)
        module = ast.parse(text)
        tokens = tokenize.generate_tokens(io.StringIO(text).readline) if "#" in text else ()
        self.comments = {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}
        names = (node for node in ast.walk(module) if isinstance(node, ast.Name))
        assignments = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
        root = Datum("mapping", 0)
        for statement in module.body:
            match statement:
                case ast.Assign([ast.Name(name)], ast.Constant(str(constant))) if "::" not in constant:
                    self._strings.update({name: constant} if assignments[name] == 1 else {})
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    root.children.append(self._datum(value, name, statement.lineno))
                case ast.Expr(ast.Dict() | ast.List() | ast.Set() | ast.Tuple() as value):
                    root.children.append(self._datum(value, "tests"))
                case _:
                    root.children.append(self._code(statement))
        return root

    def _datum(self, node: ast.expr, key: str | None = None, line: int = 0) -> Datum:
        match node:
            case ast.Call(ast.Name("set" | "frozenset" | "list" | "tuple"), [inner]):
                return self._datum(inner, key, line)
            case ast.Dict(keys, values):
                datum = Datum("mapping", node.lineno, children=list(self._items(keys, values)))
            case ast.List(elements) | ast.Tuple(elements) | ast.Set(elements):
                datum = Datum("list", node.lineno, children=[d for e in elements for d in self._unfused(e)])
            case ast.Constant(value) if not isinstance(value, str):
                datum = Datum("atom", node.lineno, "" if value is None else str(value).lower())
            case ast.Name(name) if self._is_json:
                datum = Datum("atom", node.lineno, name.removeprefix("null"))
            case _:
                text = self._text(node)
                datum = self._code(node) if text is None else Datum("text", node.lineno, text)
        datum.key, datum.line = key, line or datum.line
        return datum

    def _items(self, keys: list[ast.expr | None], values: list[ast.expr]) -> Iterator[Datum]:
        for key, value in zip(keys, values, strict=True):
            if key is not None and (text := self._text(key)) is not None:
                yield self._datum(value, text, key.lineno)
            elif not (isinstance(value, ast.Constant) and value.value is None):
                yield Datum("code", (key or value).lineno, children=self._code(value).children)

    def _code(self, code: ast.stmt | ast.expr) -> Datum:
        nodes = list(ast.walk(code))
        strings = [
            Datum("text", node.lineno, node.value)
            for node in nodes
            if isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and _NAMES_A_TEST.search(node.value)
        ]
        names = " ".join(node.id for node in nodes if isinstance(node, ast.Name))
        is_statement = isinstance(code, ast.stmt) and strings
        return Datum("code", strings[0].line if is_statement else code.lineno, names, strings)

    def _unfused(self, node: ast.expr) -> list[Datum]:
        """Strings without a comma between them are parted where the next plainly starts a new name."""
        if self._is_json or not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            return [self._datum(node)]
        first, *rest = self._pieces(node)
        names = [first]
        for piece in rest:
            name = names[-1]
            awaits = _AWAITS_MORE.search(name.text[-20:]) or piece.text.startswith((" and ", " or "))
            if not awaits and _STARTS_A_NAME.match(piece.text):
                problem = f"a missing comma fuses {name.text!r} and {piece.text!r}; imported both"
                self._source.warn(name.line, "comma", problem)
                name.was_in_force = piece.was_in_force = False
                names.append(piece)
                continue
            if not awaits and " " not in name.text[-1:] + piece.text[:1]:
                problem = f"is a comma missing before {piece.text!r}? Kept it joined to the string before it"
                self._source.warn(name.line, "comma", problem)
            name.text += piece.text
        return names

    def _pieces(self, node: ast.Constant) -> list[Datum]:
        """The literals that Python joined into this string."""
        rows = self._lines[node.lineno - 1 : node.end_lineno]
        if len(rows) == 1:  # Cut once, as a generated list may be one very long line.
            code = rows[0][node.col_offset : node.end_col_offset].decode()
        else:
            code = b"\n".join(
                [rows[0][node.col_offset :], *rows[1:-1], rows[-1][: node.end_col_offset]]
            ).decode()
        if code[1:-1] == node.value:
            return [Datum("text", node.lineno, code[1:-1])]
        return [
            Datum("text", node.lineno + token.start[0] - 1, ast.literal_eval(token.string))
            for token in tokenize.generate_tokens(io.StringIO(f"({code})").readline)
            if token.type == tokenize.STRING
        ]

    def _text(self, node: ast.expr) -> str | None:
        """A path may start with a folder that is set elsewhere. Without it, it matches in any folder."""
        parts = self._parts(node)
        if None in parts[1:]:
            return None
        # JSON spells a rare character as two halves, which Python leaves apart.
        text = "".join(filter(None, parts)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return text if parts[0] is not None else text[1:] if text.startswith("/") else None

    def _parts(self, node: ast.expr) -> list[str | None]:
        """The pieces of a string that is put together. None for what only running the file would tell."""
        match node:
            case ast.Constant(str(text)):
                return [text]
            case ast.Name(name):
                return [self._strings.get(name)]
            case ast.FormattedValue(value, -1, None):
                return self._parts(value)
            case ast.JoinedStr([_, *_] as values):
                return [part for value in values for part in self._parts(value)]
            case ast.BinOp(left, ast.Add(), right) if not isinstance(left, ast.BinOp):
                return [*self._parts(left), *self._parts(right)]
            case ast.Call(ast.Attribute(ast.Attribute(_, "path"), "join"), [_, *_] as values):
                return [part for value in values for part in ("/", *self._parts(value))][1:]
        return [None]
