"""Mending the paths and node ids that people type."""

from __future__ import annotations

import re

from pytest_rockskip.upkeep.importers.entry import SkipList

# What Python, a shell or an editor makes of the backslash in `nn\test_a.py` and its like.
_SWALLOWED = {"\t": "t", "\n": "n", "\r": "r", "\f": "f", "\b": "b", "\a": "a", "\v": "v"}
_BAD_ENDING = re.compile(r"(?:\.py\.py|\.\.py|,py|\.p|\.yp|\.pyy|\.ppy|\.pyc|\.PY|\.py\.)$")
_DRIVE = re.compile(r"[A-Za-z]:(?=[\\/])")
_BARE_TEST = re.compile(r"[Tt]est[_A-Z\d]\S*|\S+(?:\.py|[\\/])")
# As `parameterized` and CuPy name classes: `TestGrid_param_0_{axes=[0, 1], rate=0.5}`.
_CLASS_PARAMETERS = re.compile(r"(?<=\w)\{(?:[^{}]|\{[^{}]*\})*\}(?=::|$)")
_NAMES = re.compile(r"[^\s;,|]+")


def looks_like_test(text: str) -> bool:
    """Whether this is a node id, a test file or a test's name, and not prose."""
    outside, bracket, parameters = _CLASS_PARAMETERS.sub("", text).partition("[")
    if bracket and not re.fullmatch(r"\][\w:]*", parameters[parameters.rfind("]") :]):
        return False
    head, separator, names = _DRIVE.sub("", outside, count=1).partition("::")
    if re.search(r'[:;|"]|,(?!py$)', head):
        return False
    if not separator:
        return _BARE_TEST.fullmatch(head) is not None
    # A folder's name may hold a space, but a sentence that ends in an id is not one.
    return _NAMES.fullmatch(names) is not None and " " not in re.split(r"[\\/]", head)[-1]


def unittest_class(name: str, qualified: str) -> str:
    """The class in `name (module.Class)`. From Python 3.11 on, unittest repeats the name after it."""
    dotted, brace, parameters = qualified.removesuffix(f".{name}").partition("{")
    return dotted.rpartition(".")[2] + brace + parameters


def mended_node_id(source: SkipList, line: int, node_id: str) -> str:
    """The id as a pattern."""
    source.imports_better |= re.search(r"\w\{[^{}\[]*[ ,\[].*\}::", node_id) is not None
    if "*" in node_id:
        source.warn(
            line, "wildcard", f"the * in {node_id!r} is a wildcard in a table, so it may cover further tests"
        )
    head, separator, names = node_id.partition("::")
    before_bracket = re.split(r"[\[{]", head)[0]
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
