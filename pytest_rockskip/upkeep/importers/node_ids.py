"""Finding a test's id in a line of text, and mending the ids and paths that people type."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_rockskip.upkeep.importers.entry import SkipList
from pytest_rockskip.upkeep.importers.labels import is_condition

# What Python, a shell or an editor makes of the backslash in `nn\test_a.py` and its like.
_SWALLOWED = {"\t": "t", "\n": "n", "\r": "r", "\f": "f", "\b": "b", "\a": "a", "\v": "v"}
_BAD_ENDING = re.compile(r"(?:\.py\.py|\.\.py|,py|\.p|\.yp|\.pyy|\.ppy|\.pyc|\.PY|\.py\.)$")
_DRIVE = re.compile(r"[A-Za-z]:(?=[\\/])")
_BARE_TEST = re.compile(r"[Tt]est[_A-Z\d]\S*|\S+(?:\.py|[\\/])")
# As `parameterized` and CuPy name classes: `TestGrid_param_0_{axes=[0, 1], rate=0.5}`.
_BRACES = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_CLASS_PARAMETERS = re.compile(rf"(?<=\w)(?:{_BRACES}(?=::|$)|\([^()\[]*\)(?=::))")
_NAMES = re.compile(r"[^\s;,|]+")
REGEXP = re.compile(r'([^\[]+)\[r"(.*?)"\]@regexp')

# How much of a line is searched for one id.
_WINDOW = 10_000
_DECORATION = re.compile(
    r"""(?:[\s>|\u2022"'`,;]|<(?:code|li)>|(?:[-+*]|\d+[.)])(?=\s)|\[ ?\]|[(\[](?=[^\])]*::)|-(?=\w))*"""
)
_EMPHASIS = re.compile(r"(?<!\S)(\*\*|__?)(?=[\w`])(\S+::.+?)\1(?![\w\[])")
_OPTION = re.compile(r"""--(?:deselect|ignore)[= ]+["']?""")
_TOKEN = re.compile(r"""[^\s"'`|=;,<>(\[][^\s"'`|=;,<>]*""")
# An id up to its parameters. Brackets belong to it only in a folder's, file's or class's name.
_HEAD = re.compile(
    rf"""(?:[^\s"'`|;,<>\[\](){{]|\t(?=est_)|,(?=py\b)|{_BRACES}"""
    r"|(?:\[[^\[\]]*\]|\([^()]*\))(?=[^\s\[]{0,200}?(?:::|\.py\b)))*"
)
_BRACKET = re.compile(r"""\[|\](?P<may_end>(?=$|[\s"'`|,;:.)*<~@]|\]\())?""")
_UNITTEST = re.compile(rf"(test[\w-]*) \(((?:\w+\.)+\w+(?:{_BRACES})?)\)")
# TensorRT-LLM puts the machine before the path: `full:B200/`.
_MACHINE = re.compile(r"(\w{2,}:[\w.-]+)/(?!/)")
_FOLDER_WITH_SPACES = re.compile(r"(?:[\w.][\w.\\/-]* ){1,3}")
_PROSE = re.compile(
    r"(?i)\b(?:skip\w*|xfail\w*|fail\w*|deselect|ignore|disabled?|pytest|see|todo|is|in|of)\b "
)
_SEPARATOR = re.compile(r"""["'`]*(?:\s*$|\s*[|,;\t]|:\s*\S|\s+(?:[-\u2013\u2014#(\[<>=!]|[A-Z]{4}|http))""")


class Mention(NamedTuple):
    """A test in a line, with the words around it."""

    before: str
    test: str
    after: str


def mentions_in(line: str) -> Iterator[Mention]:
    """The first test that a line names, and any that follow it directly or are deselected with it."""
    if "test\\_" in line:  # Markdown's escapes.
        line = line.replace("\\_", "_")
    line = _EMPHASIS.sub(r"\2", line) if len(line) < _WINDOW else line
    options = [found.end() for found in _OPTION.finditer(line)]
    for start in options:
        if found := _at_start(line[start : start + _WINDOW]):
            yield found._replace(after="".join(found.after.partition(" #")[1:]))
    mention, end = None if options else _first(line[:_WINDOW]), min(len(line), _WINDOW)
    while mention:
        start = end - len(mention.after)
        rest = line[start : start + _WINDOW]
        listed = rest[_end_of(_DECORATION, rest) :].removeprefix("and ").lstrip("`")
        following = _at_start(listed) if rest[:2] not in ("", " -") else None
        if following and ("::" in following.test or following.test.endswith(".py")):
            yield mention._replace(after="")
            mention, end = following._replace(before=mention.before), start + len(rest)
        else:
            yield mention
            return


def _end_of(pattern: re.Pattern[str], text: str) -> int:
    return found.end() if (found := pattern.match(text)) else 0


def _first(line: str) -> Mention | None:
    """A file, a folder or a bare name counts only at the start, as prose mentions those too."""
    text = line[_end_of(_DECORATION, line) :]
    if found := _at_start(text):
        return found
    for token in _TOKEN.finditer(text):
        is_id = "::" in token[0] or re.search(r"\.Test\w*\.test|^Test\w*\.test", token[0])
        if token.start() and is_id and (found := _at_start(text[token.start() :])):
            before = text[: token.start()]
            is_path = re.match(r"[^:]*[\\/]", found.test) and _SEPARATOR.match(found.after)
            is_whole = os.path.isfile(found.test.partition("::")[0])
            is_prose = is_whole or _PROSE.search(before) or is_condition(before)
            if is_path and _FOLDER_WITH_SPACES.fullmatch(before) and not is_prose:
                return found._replace(test=before + found.test)
            return found._replace(before=before + found.before)
    return None


def _at_start(text: str) -> Mention | None:
    machine = _MACHINE.match(text)
    before, text = (machine[1], text[machine.end() :]) if machine else ("", text)
    if unittest := _UNITTEST.match(text):
        return Mention(before, f"{unittest_class(*unittest.groups())}::{unittest[1]}", text[unittest.end() :])
    end = _end_of(_HEAD, text)
    if (regexp := REGEXP.match(text)) and regexp.end(1) == end:
        return Mention(before, regexp[0], text[regexp.end() :]) if looks_like_test(regexp[1]) else None
    if text[end : end + 1] == "[":
        end = _end_of_parameters(text, end)
    elif not text[:end].endswith(("::", ".py.")):
        end = len(text[:end].rstrip(".:"))
    test, after = _undotted(text[:end]), text[end:]
    if after.startswith("@regexp") and looks_like_test(test.partition("[")[0]):  # A mistyped one.
        return Mention(before, f"{test}@regexp", after.removeprefix("@regexp"))
    if "=" in re.split(r"[\[{(]", test)[0] or not looks_like_test(test):
        return None
    # C++ has `::` too.
    if re.search(r"(?:\.\w+::|(?:^|::)[Tt]est.*::|::[Tt]est)", test):
        return Mention(before, test, after)
    return Mention(before, test, after) if _SEPARATOR.match(after) else None


def _end_of_parameters(text: str, start: int) -> int:
    """Where the brackets are best balanced, since a parameter may hold an odd one. 0 if they never close."""
    depth, end, least = 0, 0, len(text)
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "[" else -1
        is_tie = depth == least > 0 and not text.startswith(" - ", end)
        if bracket["may_end"] is not None and (depth < least or is_tie):
            end, least = bracket.end(), depth
            if depth <= 0 and text.startswith((" - ", " #", "]("), end):
                break
    return end


def _undotted(test: str) -> str:
    """`pkg.test_a.TestB::test_c` or `pkg.test_a.TestB.test_c` in pytest's form."""
    dotted = re.fullmatch(r"(\w+(?:\.\w+)+)((?:::|\[).*)?", test)
    parts = dotted[1].removeprefix("__main__.").split(".") if dotted else []
    if not dotted or not re.fullmatch(r"test[\w]*|\w+_tests?|[A-Z]\w\w+", parts[-1]):
        return test
    rest = dotted[2] or ""
    size = next((index for index, part in enumerate(parts) if part[0].isupper()), len(parts))
    if size == len(parts) and not rest.startswith("::"):
        size -= bool(rest) or re.fullmatch(r"test_\w+|\w+_test", parts[-2]) is not None
    if not re.search(r"(?i)test", test):
        return test
    return "::".join(["/".join(parts[:size]) + ".py"] * (size > 0) + parts[size:]) + rest


def looks_like_test(text: str) -> bool:
    """Whether this is a node id, a test file or a test's name, and not prose."""
    outside, bracket, parameters = _CLASS_PARAMETERS.sub("", text).partition("[")
    if bracket and not re.fullmatch(
        r"\](?:[\w:]*|[^\s\]]*\.py(?:::\S+)?)", parameters[parameters.rfind("]") :]
    ):
        return False
    if bracket and re.match(r"[^\[\]]*\][^\s\[\]]*\.py\b", parameters):
        return True  # The brackets are in the path.
    head, separator, names = _DRIVE.sub("", outside, count=1).partition("::")
    if re.search(r'[:;|"]|,(?!py$)|^[!?&]', head):
        return False
    if not separator:
        return _BARE_TEST.fullmatch(head) is not None
    return bool(head) and _NAMES.fullmatch(names) is not None and " " not in re.split(r"[\\/]", head)[-1]


def unittest_class(name: str, qualified: str) -> str:
    """The class in `name (module.Class)`. From Python 3.11 on, unittest repeats the name after it."""
    dotted, brace, parameters = qualified.removesuffix(f".{name}").partition("{")
    return dotted.rpartition(".")[2] + brace + parameters


def mended_node_id(source: SkipList, line: int, node_id: str) -> str:
    """The id as a pattern."""
    if "*" in node_id and not node_id.endswith("@regexp"):
        source.warn(
            line, "wildcard", f"the * in {node_id!r} is a wildcard in a table, so it may cover further tests"
        )
    head, separator, names = node_id.partition("::")
    before_bracket = re.split(r"[\[{]", head)[0]
    if " " in before_bracket:
        source.warn(line, "folder", f"read {head!r} as one path; if it is not, put a colon before the id")
    is_path = re.search(r"[./\\]", before_bracket) or (separator and head.startswith("test_"))
    return mended_path(source, line, head) + separator + names if is_path else node_id


def mended_path(source: SkipList, line: int, given: str) -> str:
    """A test file or folder as a pattern's path."""
    path = given.strip(" ")
    if path != given:
        source.warn(line, "spaces", f"{given!r} has spaces around it; removed them")
    if swallowed := [character for character in _SWALLOWED if character in path]:
        path = "".join(f"\\{_SWALLOWED[part]}" if part in _SWALLOWED else part for part in path)
        source.warn(
            line,
            "path",
            f"the backslash of \\{_SWALLOWED[swallowed[0]]} in the Windows path {path} was read as an "
            "escape; read it as a slash",
        )
    path = re.sub(r"[\\/]+", "/", path)
    if re.match(r"(?:[A-Za-z]:)?/", path):
        path = path.rstrip("/").rpartition("/")[2] + ("/" if path.endswith("/") else "")
        source.warn(
            line, "path", f"{given} is an absolute path; imported as {path}, which matches in any folder"
        )
    # A pattern matches at the end of a path, so the way from the list's folder to the tests is left out.
    path = re.sub(r"^(?:\.\.?/+)+", "", path)

    name = path.rpartition("/")[2]
    lacks_ending = name.startswith("test_") and "." not in name and not _BAD_ENDING.search(name)
    mended = f"{path}.py" if lacks_ending else _BAD_ENDING.sub(".py", path)
    if mended != path:
        source.warn(line, "mistyped", f"the file name {path!r} is mistyped; read it as {mended!r}")
    elif name and not re.search(r"(?i:test).*\.py$|\.(?![py]\w?$)\w{2,}$", name):
        source.warn(
            line, "mistyped", f"is the file name {path!r} mistyped? pytest collects test_*.py and *_test.py"
        )
    return mended
