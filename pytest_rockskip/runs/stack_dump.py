"""What faulthandler's dump says of a process that crashed or ran out of time."""

from __future__ import annotations

import re

from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.raised import Raised

_MAX_DUMP_LENGTH = 100_000
_HEADLINE = re.compile(r"^(?:Fatal Python error: (.*)|Windows fatal exception: (.*)|Timeout \(.*\)!)$", re.M)
_THREAD = re.compile(
    r'^(Current thread|Thread) 0x.*\n(?:  Garbage-collecting\n)?  File "(.*)", line (\d+) in (.*)', re.M
)


def death_of(name: str, outcome: Outcome, duration: float, dump: str) -> Result:
    """The result of a test or an import that ended its process."""
    errors = (Raised(cause).stored(),) if (cause := _cause_in(dump)) else ()
    return Result(name, outcome, errors, duration=duration, stack=masked(dump)[:_MAX_DUMP_LENGTH])


def _cause_in(dump: str) -> str:
    """Such as `Segmentation fault in launch (ops.py:12)`. Empty if the dump has no stack."""
    *_, headline = None, *_HEADLINE.finditer(dump)
    threads = _THREAD.findall(dump[headline.end() :]) if headline else []
    if not headline or not threads:
        return ""
    # The dump of a timeout marks no thread. The main one, which runs the tests, comes last.
    _, path, line, function = next((one for one in threads if one[0] == "Current thread"), threads[-1])
    file = re.split(r"[\\/]", path)[-1]
    return f"{headline[1] or headline[2] or 'Stuck'} in {function} ({file}:{line})"
