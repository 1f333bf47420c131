"""Python lists whose entries are joined into `-k`: a name, a part of one, or `(TestConv and test_a)`.

TheRock's are `skip_tests = {section: {module: [names]}}`, and torch-xpu-ops' `skip_dict = {file: (names)}`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from pytest_rockskip.messages import did_you_mean
from pytest_rockskip.platform.gpus import FAMILIES, INTEL_CODE_NAMES, family_members, target_of
from pytest_rockskip.skips.condition import Clause, Condition
from pytest_rockskip.upkeep.collected import OPERATORS, WORD, has_keyword
from pytest_rockskip.upkeep.importers.entry import ListEntry, LooseMatch, SkipList
from pytest_rockskip.upkeep.importers.literals import Datum
from pytest_rockskip.upkeep.importers.node_ids import mended_path

_THEROCK, _XPU_OPS = "skip_tests", "skip_dict"

_FOLDERS = ("distributed", "distributions", "dynamo", "export", "functorch", "inductor", "profiler")
_SYSTEMS = ("linux", "windows")
_RELEASE_FILE = re.compile(r"pytorch[_-](\d+)[._](\d+)")
_PREFIX = re.compile(r"gfx(?:[6-9][0-9]?|1[0-9]{1,2})")

_SYSTEMS_IN_FILE_NAMES = {"win": "windows", "windows": "windows", "linux": "linux"}
_CARDS = {"arc": "dg2", **{name: name for name in INTEL_CODE_NAMES}}

_MAX_TOKENS = 100
_MAX_ALTERNATIVES = 100
# `Class::test`, `Class.test`, or a file and what is in it.
_NODE_ID = re.compile(
    r"(?:(?P<file>[\w/-]+\.py)::|(?=\w+::|[A-Z]\w*\.test))"
    r"(?P<names>\w+(?:(?:::|\.)[\w-]+)*)(?P<parameters>\[.*\])?"
)


def variable_in(text: str) -> str | None:
    """Which of the two variables this Python file assigns."""
    found = re.findall(rf"(?m)^[ \t]*({_THEROCK}|{_XPU_OPS})[ \t]*(?::[^=\n]*)?=", text)
    return max(found, key=lambda name: name == _THEROCK, default=None)


def read(source: SkipList, module: Datum, variable: str) -> Iterator[ListEntry]:
    uses = [
        statement
        for statement in module.children
        if statement.key == variable or (statement.kind == "code" and variable in statement.text.split())
    ]
    if all(use.kind != "mapping" for use in uses):
        line = uses[0].line if uses else None
        raise source.error(line, f"{variable} is not a literal dictionary, and a list is never run")
    keys = (key for use in uses for key in _keys(source, use))
    return _read_therock(source, keys) if variable == _THEROCK else _read_xpu_ops(source, keys)


def _keys(source: SkipList, parent: Datum) -> Iterator[Datum]:
    for child in parent.children if parent.kind == "mapping" else [parent]:
        if child is parent or child.key is None:
            source.leave_out(child.line, "not a literal", "this is not a literal dictionary", child.size)
        else:
            yield child


def _names(source: SkipList, parent: Datum) -> Iterator[Datum]:
    if parent.kind == "text":
        source.warn(parent.line, "comma", f"a missing comma makes {parent.key!r} a string; read it as a list")
        yield replace(parent, was_in_force=False)
    elif parent.kind == "code" or parent.text or parent.children:  # Not None, nor empty.
        for child in parent.children if parent.kind == "list" else [parent]:
            if child.kind == "text":
                yield child
            else:
                source.leave_out(child.line, "not a literal", "this is not a literal name", child.size)


def _condition_of(values: dict[str, str]) -> Condition:
    return Condition((tuple(Clause(key, (value,)) for key, value in values.items()),))


def _read_therock(source: SkipList, sections: Iterable[Datum]) -> Iterator[ListEntry]:
    release = _RELEASE_FILE.search(source.path.name.lower())
    for section in sections:
        platform = _platform_of_section(source, section)
        if platform is None:
            continue
        when = _condition_of({**platform, "torch": ".".join(release.groups())} if release else platform)
        # TheRock compares sections letter for letter, so one that needed mending hid nothing.
        was_applied = section.key == _spelled_right(section.key or "")
        for module in _keys(source, section):
            path = _path_of(source, module)
            for name in _names(source, module):
                yield from _entries(source, name, path, when, _every_test if was_applied else None)


def _every_test(node_id: str) -> bool:
    """TheRock passes one `-k` to all modules."""
    return True


def _spelled_right(section: str) -> str:
    return re.sub(r"(gfx[0-9]+)x", r"\1X", section.strip().lower())


def _platform_of_section(source: SkipList, section: Datum) -> dict[str, str] | None:
    """Sections are `common`, a system, a GPU, or both as in `linux-gfx1201`."""
    name = _spelled_right(section.key or "")
    system, _, rest = name.partition("-")
    platform = {"os": system} if system in _SYSTEMS else {}
    gpu = rest if platform else name
    if name == "common" or name in _SYSTEMS:
        platform = {"backend": "rocm", **platform}
    elif family_members(gpu) or (gpu.startswith("gfx") and target_of(gpu) == gpu):
        platform["gpu"] = gpu
    elif _PREFIX.fullmatch(gpu):
        platform["gpu"] = f"{gpu}*"
    else:
        advice = did_you_mean(name, ["common", *_SYSTEMS, *FAMILIES])
        problem = f"the section {section.key!r} can never match{advice}"
        source.leave_out(section.line, "section", problem, section.size)
        return None
    if name != section.key:
        source.warn(
            section.line, "section", f"the section {section.key!r} can never match; read it as {name!r}"
        )
    return platform


def _path_of(source: SkipList, module: Datum) -> str:
    key = (module.key or "").strip(" ")
    if key != module.key:
        source.warn(module.line, "spaces", f"{module.key!r} has leading or trailing spaces; removed them")
    if key in _FOLDERS:
        return f"{key}/"
    # A module in a folder: `nn/convolution`, `inductor/test_aot` or `nn.test_pooling`.
    if module_name := re.fullmatch(r"((?:\w+/)*)(\w+)|((?:\w+\.)+)(test_\w+)", key):
        folders, name = (module_name[1] or module_name[3] or ""), (module_name[2] or module_name[4])
        return f"{folders.replace('.', '/')}test_{name.removeprefix('test_')}.py"
    return mended_path(source, module.line, key)


def _read_xpu_ops(source: SkipList, files: Iterable[Datum]) -> Iterator[ListEntry]:
    when = _condition_of(_platform_in_file_name(source))
    for file in files:
        # A file with None for its names is run whole.
        if names := list(_names(source, file)):
            path = mended_path(source, file.line, file.key or "")
            for name in names:
                yield from _entries(source, name, path, when, partial(_is_in, path))


def _is_in(path: str, node_id: str) -> bool:
    """Each file is run with a `-k` of its own."""
    return f"/{node_id.partition('::')[0]}".endswith(f"/{path}")


def _platform_in_file_name(source: SkipList) -> dict[str, str]:
    """The file's name tells which machines a list is for: `skip_list_win_mtl.py`, `windows_skip_dict.py`."""
    stem = source.path.stem.lower()
    is_skip_list = stem.startswith("skip_list_")
    platform, unknown = {"backend": "xpu"}, []
    for word in re.split(r"[_.-]", stem.removeprefix("skip_list_")):
        if word in _SYSTEMS_IN_FILE_NAMES:
            platform["os"] = _SYSTEMS_IN_FILE_NAMES[word]
        elif word in source.platform.get("tag", ()):
            continue  # The project tells this card by a tag of its own.
        elif word in _CARDS:
            platform["gpu"] = _CARDS[word]
        elif is_skip_list and word != "common":
            unknown.append(word)
    if unknown and "gpu" not in platform:
        source.warn(
            1,
            "file name",
            f"the file's name says {'_'.join(unknown)!r}, which is no known card, so its rules cover "
            "every XPU; narrow them with --platform",
        )
    return platform


@dataclass(frozen=True)
class _Words:
    """Hides the tests that have all the wanted words and none of the others."""

    wanted: tuple[str, ...] = ()
    unwanted: tuple[str, ...] = ()


def _entries(
    source: SkipList, name: Datum, path: str, when: Condition, was_run_on: Callable[[str], bool] | None
) -> Iterator[ListEntry]:
    """`was_run_on` tells the tests that this `-k` was applied to; None if it was never applied."""
    text = name.text.strip()
    if text != name.text:
        source.warn(name.line, "spaces", f"{name.text!r} has leading or trailing spaces; removed them")
    entry = partial(ListEntry, source=source, line=name.line, why=name.why, when=when)
    if whole_file := re.fullmatch(r"([\w./-]+\.py)::", text):
        named = whole_file[1].rpartition("/")[2]
        yield entry(
            pattern=path
            if f"/{path}".endswith(f"/{named}")
            else mended_path(source, name.line, whole_file[1])
        )
        return
    if node_id := _NODE_ID.fullmatch(text):
        pattern = f"{node_id['file'] or path}::{node_id['names'].replace('.', '::')}"
        pattern += node_id["parameters"] or "*"
        source.warn(
            name.line, "node id in -k", f"-k never matches across the parts of {text!r}; read it as {pattern}"
        )
        yield entry(pattern=pattern)
        return
    try:
        alternatives = _parse(text)
    except ValueError:
        source.leave_out(
            name.line, "not a test", f"{text!r} is neither a name nor a -k term that a table can hold"
        )
        return
    for index, words in enumerate(alternatives):
        names = _names_pattern(words)
        if names is None:
            source.leave_out(
                name.line, "no pattern", f"no pattern can say {text!r} (--keep-hidden lists its tests)"
            )
        loose = None
        if was_run_on and name.was_in_force and words.wanted:
            loose = LooseMatch(words.wanted, partial(_was_hidden, words, was_run_on))
        yield entry(pattern=names and f"{path}::{names}", loose=loose, continues=index > 0)


def _was_hidden(words: _Words, was_run_on: Callable[[str], bool], node_id: str) -> bool:
    return was_run_on(node_id) and not any(has_keyword(node_id, word) for word in words.unwanted)


def _names_pattern(words: _Words) -> str | None:
    """A pattern that covers no test that the words did not hide."""
    if words.unwanted or any(word.endswith(".py") or ":" in word.partition("[")[0] for word in words.wanted):
        return None
    tests = [word for word in words.wanted if word.startswith("test")]
    # Alone, a capitalised word such as `CTCLoss` is more likely a part of a test's name.
    classes = [word for word in words.wanted if word[0].isupper() and (tests or "Test" in word)]
    parts = [word for word in words.wanted if word not in tests and word not in classes]
    if len(tests) > 1 or len(classes) > 1:
        return None
    names = [f"{name}*" for name in classes]
    if tests or parts:
        names.append("*".join([*(tests or [""]), *parts, ""]))
    return "::".join(names)


def _parse(text: str) -> list[_Words]:
    """The term multiplied out into alternatives."""
    tokens = re.findall(r"[()]|[^\s()]+", text)[::-1]
    if len(tokens) > _MAX_TOKENS:
        raise ValueError(text)
    alternatives = _any_of(tokens)
    if tokens:
        raise ValueError(text)
    return alternatives


def _any_of(tokens: list[str]) -> list[_Words]:
    alternatives = _all_of(tokens)
    while _take(tokens, "or"):
        alternatives += _all_of(tokens)
    return alternatives


def _all_of(tokens: list[str]) -> list[_Words]:
    alternatives = _operand(tokens)
    while _take(tokens, "and"):
        others = _operand(tokens)
        if len(alternatives) * len(others) > _MAX_ALTERNATIVES:
            raise ValueError("too many alternatives")
        alternatives = [
            _Words(one.wanted + other.wanted, one.unwanted + other.unwanted)
            for one in alternatives
            for other in others
        ]
    return alternatives


def _operand(tokens: list[str]) -> list[_Words]:
    if _take(tokens, "("):
        alternatives = _any_of(tokens)
        if not _take(tokens, ")"):
            raise ValueError("unclosed parenthesis")
        return alternatives
    negated = _take(tokens, "not")
    word = tokens.pop() if tokens else ""
    if word in OPERATORS or not WORD.fullmatch(word):
        raise ValueError(word)
    return [_Words(unwanted=(word,)) if negated else _Words(wanted=(word,))]


def _take(tokens: list[str], token: str) -> bool:
    is_next = tokens[-1:] == [token]
    if is_next:
        tokens.pop()
    return is_next
