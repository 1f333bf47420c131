"""Reading the lines of a section, for summaries and drawings.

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
from dataclasses import dataclass

# What a line may call instead of an op. These bring a value into the graph and are not counted.
SOURCES = frozenset({"input", "parameter", "buffer", "constant", "saved", "tangent"})

_NAME = r"[\w./%]+"
_LINE = re.compile(rf'    ({_NAME})(?:: "([^"]*)")? = ([^\s(]+)\((.*)\)')
_STRING_OR_NAME = re.compile(rf"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|{_NAME}=|({_NAME})""")
_DTYPE = re.compile(r"(?<![\w.])([a-z]+\d\w*)\[")


@dataclass(frozen=True)
class Line:
    name: str
    type: str
    op: str
    arguments: str

    @property
    def module(self) -> str:
        """The path of the module that the value belongs to; empty for the root."""
        if self.name.startswith("self."):
            return self.name.removeprefix("self.").rpartition(".")[0]
        return self.name.rpartition("/")[0]

    @property
    def dtypes(self) -> list[str]:
        return _DTYPE.findall(self.type)


def parse_line(text: str) -> Line | None:
    """Return None for a line that defines no value, such as `def` and `return`."""
    match = _LINE.fullmatch(text)
    return Line(match[1], match[2] or "", match[3], match[4]) if match else None


def words_in(arguments: str) -> list[str]:
    """The bare words in a line's arguments. Those that an earlier line defines are its inputs."""
    return [word for word in _STRING_OR_NAME.findall(arguments) if word]
