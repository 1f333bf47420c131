"""Finds the real exceptions of a failure, in a live exception or in its printed form.

One failure may hold several exceptions: a group's members, those of child processes, or a cleanup's on top
of the test's own. Each has to be expected. Each may also lie in wrappers, whose words count as its own.
"""

from __future__ import annotations

import ast
import linecache
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from traceback import walk_tb
from typing import Any, Literal

from pytest_rockskip.skips.comparisons import difference_behind
from pytest_rockskip.skips.raised import Raised, is_about_another_exception
from pytest_rockskip.skips.statements import Frame

TRACEBACK = "Traceback (most recent call last):"
DIRECT_CAUSE = "The above exception was the direct cause of the following exception:"

_MAX_DEPTH = 50
_SHORTEST_QUOTE = 8  # A shorter message may stand in another by chance.

_ASSERTION = re.compile(r"(?:AssertionError|Failed)\b")

_PRINTED = re.compile(rf"{re.escape(TRACEBACK)}\n((?: .*\n)+)(?=[^\W\d][\w.<>]*(?::|$))", re.M)
_FRAME = re.compile(r'^  File "(.*)", line (\d{1,9}), in (.*)', re.M)
_NEXT_CHILD = re.compile(r"(?:Process|Thread) \d+ exited with ")
_MEMBER_START = re.compile(r"^ +\+[-+]+ \d+ -+$", re.M)
_MEMBER_MARGIN = re.compile(r"^ +(?:\| ?|\+-+$)", re.M)
_GROUP = re.compile(r"^[\w.]+: .*\(\d+ sub-exceptions?\)$", re.M)


def describe_exception(exception: BaseException) -> str:
    """`Type: message`, with the type named as a traceback names it."""
    kind = type(exception)
    module = getattr(kind, "__module__", "builtins")
    prefix = "" if module in ("builtins", "__main__") else f"{module}."
    try:
        message = str(exception)
    except Exception:
        message = "<exception str() failed>"
    # pytest reports notes as part of the message, so a recorded `error` may reach into them.
    notes = getattr(exception, "__notes__", None)
    lines = [message, *map(str, notes)] if isinstance(notes, list) else [message]
    return f"{prefix}{kind.__qualname__}: " + "\n".join(lines)


def raised_by(exception: BaseException, above: Sequence[BaseException] = ()) -> list[Raised]:
    """The real exceptions of a failure: at least one. `above` are the wrappers that led here."""
    text = describe_exception(exception)
    frames = tuple(
        Frame(frame.f_code.co_filename, line or 0, frame.f_code.co_name)
        for frame, line in walk_tb(exception.__traceback__)
    )
    is_assertion = isinstance(exception, AssertionError) or _is_a(exception, "Failed")
    own = [
        replace(
            one, frames=frames + one.frames, is_assertion=one.is_assertion if one.in_child else is_assertion
        )
        for one in _printed(text)
    ]
    if is_assertion and not own[0].in_child and own[0].difference is None:
        own[0] = replace(own[0], measured=difference_behind(exception))
    if own[0].in_child or len(above) == _MAX_DEPTH:
        return own
    above = (*above, exception)

    def within(others: Iterable[BaseException | None]) -> list[Raised]:
        unseen = (one for one in others if one is not None and not any(one is seen for seen in above))
        return [raised for one in unseen for raised in raised_by(one, above)]

    if members := within(_members_of(exception)):
        return _wrapped(members, own[0])
    if real := _stand_in_text(exception):
        return _wrapped(_printed(real), own[0])
    if exception.__cause__ is not None:
        return _wrapped(within([exception.__cause__]), own[0])
    earlier = exception.__context__
    relation = "handled" if earlier is None else _relation(exception, text, earlier)
    if relation == "wrapped":
        return _wrapped(within([earlier]), own[0])
    if relation == "followed":
        return [_following(own[0], within([earlier]))]
    return [*within([earlier]), *own] if relation == "pending" else own


def raised_in_text(text: str) -> list[Raised]:
    """`raised_by` for a `Type: message`, whose message may be the tracebacks of child processes."""
    # The files that such a text names may have changed since, so its frames say nothing of statements.
    return [replace(one, frames=()) for one in _printed(text)]


def _printed(text: str) -> list[Raised]:
    header, inner = _printed_group(text)
    if not inner:
        header, inner = _printed_chains(text)
    if not inner:
        return [_plain(text)]
    # Not the frames, whose source lines may name any error, nor the exceptions of other children.
    return [
        replace(
            one,
            wrappers=(*((word, f"{header}\n{reading}") for word, reading in one.readings), (TRACEBACK, text)),
            caught=tuple((word, f"{header}\n{reading}") for word, reading in one.caught),
            in_child=True,
        )
        for one in inner
    ]


def _plain(text: str, frames: Iterable[Frame] = ()) -> Raised:
    return Raised(text.removesuffix(": "), is_assertion=bool(_ASSERTION.match(text)), frames=tuple(frames))


def _wrapped(inner: Sequence[Raised], wrapper: Raised) -> list[Raised]:
    # An exception without a message says less than its wrapper.
    if len(inner) == 1 and ": " not in inner[0].text and ": " in wrapper.text:
        inner, wrapper = (
            [replace(wrapper, in_child=inner[0].in_child, frames=wrapper.frames + inner[0].frames)],
            replace(inner[0], frames=()),
        )
    return [
        replace(
            one,
            wrappers=(*one.wrappers, *wrapper.readings),
            caught=(*one.caught, *wrapper.caught),
            frames=wrapper.frames + one.frames,
        )
        for one in inner
    ] or [wrapper]


def _following(raised: Raised, earlier: Sequence[Raised]) -> Raised:
    """A helper may be wording the earlier error, or be a fallback with a bug. So `record` takes its error."""
    return replace(
        raised, caught=tuple(reading for one in earlier for reading in (*one.readings, *one.caught))
    )


def _is_a(exception: BaseException, *names: str) -> bool:
    """By name, as Python 3.10 has groups only from a backport, and this module imports no pytest."""
    return any(kind.__name__ in names for kind in type(exception).__mro__)


def _members_of(exception: Any) -> Sequence[BaseException]:
    if _is_a(exception, "BaseExceptionGroup"):
        return list(exception.exceptions)
    if _is_a(exception, "MultipleDoctestFailures"):
        return list(exception.failures)
    if _is_a(exception, "UnexpectedException") and hasattr(exception, "exc_info"):
        return [exception.exc_info[1]]
    return ()


def _stand_in_text(exception: Any) -> str | None:
    """For the exceptions whose own message names only the test."""
    if _is_a(exception, "DocTestFailure") and hasattr(exception, "got"):
        return f"DocTestFailure: {exception.example.source.strip()} gave {exception.got.strip() or 'nothing'}"
    if _is_a(exception, "FixtureLookupError") and hasattr(exception, "argname"):
        return f"FixtureLookupError: ({exception.argname!r}"
    return None


def _relation(
    exception: BaseException, text: str, earlier: BaseException
) -> Literal["wrapped", "followed", "handled", "pending"]:
    """What became of the exception that was under way when this one was raised."""
    lines = dict(walk_tb(exception.__traceback__))
    if is_about_another_exception(text) and any(frame.f_code.co_name == "__exit__" for frame in lines):
        return "wrapped"  # What was really raised under `pytest.raises` or `assertRaisesRegex`.
    is_failure = isinstance(earlier, Exception) or _is_a(earlier, "Failed")
    if exception.__suppress_context__ or not is_failure or _is_a(earlier, "SkipTest"):
        return "handled"
    # A traceback starts at the frame that has caught its exception, or is cleaning up after it.
    frame = earlier.__traceback__ and earlier.__traceback__.tb_frame
    blocks = _blocks_of(frame.f_code.co_filename) if frame and frame in lines else None
    block = blocks.get(lines[frame], "finally") if frame and blocks is not None else None
    if block == "finally":
        return "pending"
    if _quotes(text, describe_exception(earlier)):
        return "wrapped"
    if isinstance(exception, AssertionError) or _is_a(exception, "Failed"):
        return "handled"
    if frame and block == "except":
        return "handled" if frame.f_code.co_name.startswith("test") else "followed"
    return "wrapped"


def _quotes(text: str, earlier: str) -> bool:
    message = earlier.partition(": ")[2].strip().partition("\n")[0]
    return len(message) >= _SHORTEST_QUOTE and message in text


def _blocks_of(file: str) -> dict[int, str] | None:
    return _blocks_in("".join(linecache.getlines(file)))


@lru_cache(maxsize=8)
def _blocks_in(source: str) -> dict[int, str] | None:
    """For each line in a handler or a `finally`, the innermost of those, or "raise" for a handler's own."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    blocks: dict[int, str] = {}
    for node in ast.walk(tree):  # Outer nodes come first.
        parts: list[tuple[str, Any]] = [("except", node)] if isinstance(node, ast.ExceptHandler) else []
        if isinstance(node, ast.Raise) and blocks.get(node.lineno) == "except":
            parts = [("raise", node)]
        for block, part in (*parts, *(("finally", one) for one in getattr(node, "finalbody", ()))):
            blocks |= dict.fromkeys(range(part.lineno, (part.end_lineno or part.lineno) + 1), block)
    return blocks if source else None


def _printed_group(text: str) -> tuple[str, list[Raised]]:
    """What precedes a group as Python prints it, and its members."""
    header, *members = _MEMBER_START.split(text) if "sub-exception" in text else [text]
    members = [_MEMBER_MARGIN.sub("", member).strip() for member in members]
    raised = [one for member in members if not _GROUP.search(member) for one in _printed(member)]
    return header.partition("+ Exception Group")[0].strip(), raised


def _printed_chains(text: str) -> tuple[str, list[Raised]]:
    """What precedes the first traceback, and what each child raised in the end."""
    header, *parts = _PRINTED.split(text) if TRACEBACK in text else [text]
    children: list[Raised] = []
    joint, caught_in = "", ("", "")
    for frames, rest in zip(parts[::2], parts[1::2], strict=True):
        message, _, next_joint = rest.rstrip('\n"').rpartition("\n")
        is_chained = next_joint.startswith((DIRECT_CAUSE, "During handling "))
        if not is_chained and not _NEXT_CHILD.match(next_joint):
            message, next_joint = rest.removesuffix('"""'), ""
        places = [((file, function), int(line)) for file, line, function in _FRAME.findall(frames)]
        raised = _plain(message.strip(), (Frame(file, line, function) for (file, function), line in places))
        if not children or _NEXT_CHILD.match(joint):
            children.append(raised)
        elif not joint:  # The message before was itself about a child.
            children[-1:] = _wrapped([raised], children[-1])
        elif joint == DIRECT_CAUSE:
            children[-1:] = _wrapped(children[-1:], raised)
        else:
            children[-1:] = _printed_while_handling(children[-1], caught_in, raised, places)
        joint, caught_in = next_joint, places[0][0] if places else ("", "")
    return header.strip(), children


def _printed_while_handling(
    earlier: Raised, caught_in: tuple[str, str], raised: Raised, places: list[tuple[tuple[str, str], int]]
) -> list[Raised]:
    """As `_relation` has it. A frame is a file and a function, and `places` are the later traceback's."""
    file, function = caught_in
    line = dict(places).get(caught_in)
    block = (_blocks_of(file) or {}).get(line) if line and file.endswith(".py") else None
    if block == "finally":
        return [earlier, raised]
    if _quotes(raised.text, earlier.text):
        return _wrapped([earlier], raised)
    if _ASSERTION.match(raised.text):
        return [raised]
    if places and places[-1][0] == caught_in:
        return _wrapped([earlier], raised)
    return [
        _following(raised, [earlier]) if block == "except" and not function.startswith("test") else raised
    ]
