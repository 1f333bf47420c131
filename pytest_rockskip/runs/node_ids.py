"""From JUnit's dotted names back to node ids."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_rockskip.runs.result import JUnitName

# Not one in the parameters of a class, such as `TestGrid_{rate=0.5}`.
_JOINING_DOT = re.compile(r"\.(?![^{}()]*[})])")


def dotted_form(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")


class NodeIds:
    """`a.b.C` may be `a/b.py::C`, `a.py::b::C` or `a/b/C.py`. Only failures carry their real id, so the
    others are told by the ids that are known, then by the files on disk, and last by their spelling.
    """

    def __init__(self, root: Path, known: Iterable[str]) -> None:
        self._root = root
        paths = {node_id.partition("::")[0] for node_id in known}
        self._known = {dotted_form(path.rstrip("/")): path for path in sorted(paths)}
        self._prefixes: set[str] = set()
        self._scopes: dict[tuple[str, bool, bool], str] = {}
        self.guessed_paths: set[str] = set()

    def learn(self, name: JUnitName, node_id: str) -> None:
        """Find the `--junit-prefix`, if there was one."""
        start = f".{name.dotted}.".find(f".{dotted_form(node_id.partition('::')[0])}.")
        if start > 0:
            self._prefixes.add(name.dotted[:start])

    def of(self, name: JUnitName) -> str:
        key = name.dotted, name.from_pytorch, not name.name
        if key not in self._scopes:
            self._scopes[key] = self._scope(*key)
        return f"{self._scopes[key]}::{name.name}" if name.name else self._scopes[key]

    def _scope(self, dotted: str, from_pytorch: bool, may_be_folder: bool) -> str:
        readings = [f"test.{dotted}", dotted] if from_pytorch else [dotted]
        readings += [dotted.removeprefix(prefix) for prefix in sorted(self._prefixes)]
        for parts in (_JOINING_DOT.split(reading) for reading in dict.fromkeys(readings)):
            for size in range(len(parts), 0, -1):
                if path := self._existing(parts[:size], may_be_folder and size == len(parts)):
                    return "::".join([path, *parts[size:]])

        parts = _JOINING_DOT.split(min(readings, key=len))
        modules = [n for n, part in enumerate(parts, 1) if part.startswith("test_") or part.endswith("_test")]
        modules = modules or [n for n, part in enumerate(parts, 1) if part and not part[0].isupper()]
        if not modules:
            return "::".join(["", *filter(None, parts)])
        path = "/".join(parts[: modules[-1]]) + ".py"
        self.guessed_paths.add(path)
        return "::".join([path, *parts[modules[-1] :]])

    def _existing(self, parts: list[str], may_be_folder: bool) -> str | None:
        known = self._known.get(".".join(parts))
        if known is not None and (may_be_folder or not known.endswith("/")):
            return known
        path = "/".join(parts)
        if os.path.isfile(self._root / f"{path}.py"):
            return f"{path}.py"
        return f"{path}/" if may_be_folder and os.path.isdir(self._root / path) else None
