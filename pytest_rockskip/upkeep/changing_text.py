"""Puts a `*` for what changes in a message from one run to the next: addresses, folders, ids and times."""

from __future__ import annotations

import re

# An absolute path, also within options and lists.
MACHINE_PATH = re.compile(
    r"""(?<=['"])(?:~?/|[A-Za-z]:[\\/]|~?\\)[^'"]+(?=['"])"""
    r"""|(?:file://|(?<= -[A-Za-z])|(?<![\w*)\]/\\.<]))(?:~?/|[A-Za-z]:[\\/]+|\\\\|~\\+)[\w.]"""
    r"""(?:[^\s'":,;()\[\]<>]| (?=[\w.-]+[\\/][\w.]))*"""
)
_OF_A_JOB = re.compile(r"(?i)\A~|[\\/](?:te?mp|t|shm|pytest-\d+)[\\/]")
# The last name in a path, and its part that was made up. `tempfile` ends a name with eight random
# characters, and pytest numbers the folders of tests.
_MADE_UP = re.compile(
    r"(?i:[\\/](?:te?mp|t|shm))[\\/]+[^\\/.]*([^\\/.]{8})(?:\.[^\\/]*)?\Z"
    r"|(?i:[\\/](?:te?mp|t|shm))[\\/].*[_-]([a-z\d_]{8})(?:\.[^\\/]*)?\Z"
    r"|[\\/](?:pytest-|popen-gw)\d+[\\/]+\w*?(\d+)\Z"
)

_NUMBER = r"(?<![\w.])\d+(?:[.,]\d+)*(?:e[-+]?\d+)?"
_NO_CODE = "".join(rf"(?<!{word}{gap})" for word in ("code", "status") for gap in (" ", ": ", "=", " is "))
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CHANGING = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"<hidden:\w+>|~|\.{3,}|…", "*"),
        # Addresses. A shorter or a negative number in hex is a code, unless the text calls it an address.
        (rf"(?i)\b{_NO_CODE}0x(?!f{{8}})[0-9a-f]{{9,}}\b", "0x*"),
        (r"(?i)\b((?:at|addr|address|ptr|pointer|buffer|handle|stream)\W{1,3})0x[0-9a-f]+\b", r"\g<1>0x*"),
        (r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?=(?:\]?:|'?, )\d{4,5}\b)", "*"),
        (r"(?i)((?:\blocalhost|::1|\*)(?::|'?, )|\]:|://[\w.-]+:|(?<![a-z])port\W{1,3})\d{4,5}\b", r"\1*"),
        (r"\b0000:[0-9a-f]{2}:[0-9a-f]{2}\.\d", "*"),
        # Generated names: ids, hashes, temporary files and generated code.
        (r"(?i)(?<![a-z\d])[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}(?![a-z\d])", "*"),
        # Not one of Windows' codes, nor dtypes as in `gemm_f16f16f32`.
        (
            rf"(?<![A-Za-z\d])(?=\d*[a-f])(?=[a-f]*\d)(?<!\d\.){_NO_CODE}"
            r"(?!(?:[c8]00\w{5}|(?:[a-f]{1,2}(?:8|16|32|64))+)(?![a-z\d]))[0-9a-f]{8,}(?![A-Za-z\d])",
            "*",
        ),
        (rf"\b(?<!\d\.){_NO_CODE}(?:\d{{12,}}|[a-z2-7]{{40,}})\b", "*"),
        (r"\b(tmp|pymp-)[a-z\d_]{8}(?![a-z\d])", r"\1*"),
        (r"(\bpytest-of-|<eval_with_key>\.|__compiled_fn_|\b(?:pytest-|torch_)(?=\d)|\bpopen-gw)\w+", r"\1*"),
        # Which process, thread or device ran the test. A tensor has a rank too.
        (r"(\bpid\(s\) )\d+(?:, \d+)*|(?<===)\d+(?===)", r"\1*"),
        (
            r"((?<![A-Za-z])(?i:p?pid|tid|worker|(?:process|thread)(?:[ _]?id| with id)?)"
            r"""[ :=#('"-]{0,3}|[a-z]Process-|\bchild (?=\d{4})|\bRank (?=\d+(?::| failed| exited))"""
            r"|(?i:\[rank ?|\bon rank |\brank_?id\W{1,2}))\d+\b",
            r"\1*",
        ),
        (r"\b([GNXH]PU (?:node-)?|(?:cuda|xpu|npu|hpu|mlu):|(?i:device[ :]))\d\d?\b", r"\1*"),
        # Lines of source move.
        (r"""(\.(?:py|c|cc|cpp|cu|cuh|h|hpp|hip)["']?(?::|,? line ))\d+(?::\d+)?""", r"\1*"),
        # Dates and times: as glog, people and file names have them, and in seconds since 1970.
        (r"\b([IWEF])\d{4} \d\d:[\d:.]+ +\d+", r"\1*"),
        (r"\b\d{4}([-/])\d\d\1\d\d(?:[T _-]\d\d:\d\d(?![\d:])|[T _-](?=\d\d:))?|\b\d\d?/\d\d?/20\d\d\b", "*"),
        (r"(?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d+)*(?:Z|[-+]\d\d:?\d\d)?", "*"),
        (rf"\b(?:[A-Z][a-z]{{2,8}},? )?(?:\d\d? {_MONTH}|{_MONTH} \d\d?,?(?: \*)?) 20\d\d\b", "*"),
        # Level Zero's error codes start at 1879048192.
        (
            rf"(?<![\d.]){_NO_CODE}(?!1879048)(?:20\d\d[01]\d[0-3]\d[T_-]\d{{6}}|1[6-9]\d{{8}}(?:\.\d+)?)(?!\d)",
            "*",
        ),
        (
            rf"{_NUMBER}(?:[hm]\d+)* ?(?:[mnuµ]?s|(?:(?:milli|micro|nano)?second|sec|min|minute|hour)s?)\b",
            "*",
        ),
        (rf"(?i)(\b(?:elapsed|duration)(?: time)?[ :=]{{1,2}}){_NUMBER}", r"\1*"),
        # Amounts of memory. A few bytes are an element's size or an alignment, and `7B` is a model.
        (
            rf"(?!(?:[1248]|16|32|64|128|256) bytes?\b(?! (?:is )?free)){_NUMBER}"
            r"(?: ?(?i:[kmgt]ib?|[kmgt]b|(?:kilo|mega|giga)?bytes?)| B|(?<=\.\d)[MG]|(?<=\.\d\d)[MG])\b",
            "*",
        ),
    )
)
# Leading zeros or nines say how far a value is from a whole number. `0.0021` gives `0.00*` and `0.9991` gives
# `0.99*`, which leaves that distance room to grow two to twenty times.
_MEASURED = re.compile(r"(?<![\w.])(-?\d+\.)(?=\d{4})(0+(?![5-9])|9+(?![0-4])|)\d*(?!\.?\d)")
_MANTISSA = re.compile(r"(?<![\w.])\d\.\d{2,}(?=e[-+]?\d)")


def steady(line: str, *, is_bounded: bool) -> str:
    """The line with a `*` for what changes. With `is_bounded`, a `within` limits its measured values."""
    line = _MANTISSA.sub("*", _without_changing_words(MACHINE_PATH.sub(_last_name, line)))
    return _MEASURED.sub("*" if is_bounded else r"\1\2*", line)


def subtest_pattern(name: str) -> str:
    """A subtest's parameters are what tells it from the next, so only addresses and a job's folders go."""
    name = MACHINE_PATH.sub(lambda path: _last_name(path) if _OF_A_JOB.search(path[0]) else path[0], name)
    return re.sub(r"(?<= at 0x)[0-9a-fA-F]+", "*", name)


def _without_changing_words(text: str) -> str:
    for changing, replacement in _CHANGING:
        text = changing.sub(replacement, text)
    return text


def _last_name(found: re.Match[str]) -> str:
    """Folders differ between machines and jobs, but a file's name may tell which bug it is."""
    path, name = found[0], re.findall(r"[\\/][^\\/]*[\\/]*\Z", found[0])[0]
    if (known := _without_changing_words(name)) != name:
        name = known
    elif made_up := _MADE_UP.search(path):
        start, end = made_up.span(made_up.lastindex or 0)
        name = re.sub(r"\d+", "*", path[len(path) - len(name) : start]) + "*" + path[end:]
    # The name may be a user's, or a job's or a run's number.
    return "*" + re.sub(r"\d{4,}|(?<=[\\/])\d+\Z", "*", name)
