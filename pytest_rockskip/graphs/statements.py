"""The lines of a graph's text as values. Summaries, diffs and drawings read these, never the text.

def forward():
    arg0: "f32[4, 8]" = input()
    self.fc.weight: "f32[2, 8]" = parameter(requires_grad=True)
    fc/t_0: "f32[8, 2][1, 8]" = aten.t.default(self.fc.weight)
    fc/mm_0: "f32[4, 2]" = aten.mm.default(arg0, fc/t_0)
    return (fc/mm_0,)

A `return` of more than two values takes a line for each. A subgraph is a further `def` in the same
section, with names of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_rockskip.secrecy import masked

# What a line may call instead of an op. These bring a value into the graph and are not counted.
SOURCES = frozenset({"input", "parameter", "buffer", "constant", "saved", "tangent"})

_NAME = r"[\w./%]+"
_VALUE = re.compile(rf'    ({_NAME})(?:: "([^"]*)")? = ([^\s(]+)\((.*)\)')
_DEF = re.compile(r"def (\S+)\(\):")
_STRING_OR_NAME = re.compile(rf"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|  # .*|{_NAME}=|({_NAME})""")
_SHAPE = re.compile(r"(?<![\w.])[a-z]+\d\w*\[([^\]]*)\]")
_STRIDES = re.compile(r"(?<=\])\[([^\]]*)\]")
_NUMBER = re.compile(r"(\d{1,1000})", re.ASCII)
_DTYPE = re.compile(r"(?<![\w.])([a-z]+\d\w*)\[")


def natural_order(label: str) -> list[str | int]:
    """A key under which `layers.2` comes before `layers.10`."""
    return [int(part) if position % 2 else part for position, part in enumerate(_NUMBER.split(label))]


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int


def shown_place(place: Place) -> str:
    """Relative where it lies below the working directory, as pytest shows places."""
    file = Path(place.file)
    try:
        # A report's places have had their home folder masked.
        here = Path(masked(str(Path.cwd()))) if place.file.startswith("~") else Path.cwd()
        return f"{file.relative_to(here).as_posix()}:{place.line}"
    except (OSError, ValueError):
        return f"{place.file}:{place.line}"


@dataclass(frozen=True, slots=True)
class Statement:
    """One line. Two statements are equal when their texts are."""

    text: str
    # "def", "value", "return" (each line of one), or "other" for the rest of an inductor outline.
    kind: str = field(default="other", compare=False)
    function: str = field(default="", compare=False)  # the name of the `def` that it is or lies in
    name: str = field(default="", compare=False)  # with `type` and `op`, only of a value
    type: str = field(default="", compare=False)
    op: str = field(default="", compare=False)
    arguments: str = field(default="", compare=False)  # of a value; what a line of a return gives
    place: Place | None = field(default=None, compare=False)  # only if it is fresh from a capture

    @property
    def module(self) -> str:
        """The path of the module that the value belongs to; empty for the root."""
        if self.name.startswith("self."):
            return self.name.removeprefix("self.").rpartition(".")[0]
        return self.name.rpartition("/")[0]

    @property
    def dtypes(self) -> list[str]:
        return _DTYPE.findall(self.type)

    @property
    def shapes(self) -> list[list[str]]:
        """The sizes of each tensor in its type."""
        return [sizes.split(", ") for sizes in _SHAPE.findall(self.type)]

    @property
    def strides(self) -> list[list[str]]:
        """Only of those that are not contiguous."""
        return [strides.split(", ") for strides in _STRIDES.findall(self.type)]

    @property
    def reads(self) -> list[str]:
        """The bare words in its arguments. Those that its function defines are its inputs."""
        return [word for word in _STRING_OR_NAME.findall(self.arguments) if word]


def parse_statements(lines: Iterable[str]) -> tuple[Statement, ...]:
    statements, function, in_return = [], "", False
    for text in lines:
        if in_return and text.startswith("        "):
            statement = Statement(text, "return", function, arguments=text.lstrip())
        elif in_return and text == "    )":
            statement, in_return = Statement(text, "return", function), False
        elif value := _VALUE.fullmatch(text):
            name, type_, op, arguments = value.groups("")
            statement = Statement(text, "value", function, name, type_, op, arguments)
        elif title := _DEF.fullmatch(text):
            function, in_return = title[1], False
            statement = Statement(text, "def", function)
        elif text.startswith("    return "):
            in_return = text == "    return ("
            returned = "" if in_return else text.removeprefix("    return ")
            statement = Statement(text, "return", function, arguments=returned)
        else:
            statement = Statement(text, "other", function)
        statements.append(statement)
    return tuple(statements)


def statements_of(text: str) -> tuple[Statement, ...]:
    """For text that comes from no file."""
    # Not splitlines(), which also splits inside a string argument that holds U+2028.
    return parse_statements(line for line in text.split("\n") if line)


def text_of(statements: Iterable[Statement]) -> str:
    return "\n".join([statement.text for statement in statements])
