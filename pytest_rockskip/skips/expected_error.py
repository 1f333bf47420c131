"""Whether a failure is the one that a rule's `error` was written for."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.wildcard import wildcard_matches


def error_matches(error: str, text: str) -> bool:
    """Whether a rule's `error` occurs in a failure's `Type: message`."""
    return wildcard_matches(f"*{error}*", text)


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


def exception_chain(exception: BaseException) -> list[BaseException]:
    """The exception and its causes: those that a traceback shows above it."""
    chain: dict[int, BaseException] = {}
    link: BaseException | None = exception
    while link is not None and id(link) not in chain:
        chain[id(link)] = link
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    return list(chain.values())


def accepting_rule(rules: Sequence[Rule], exception: BaseException) -> Rule | None:
    """The first rule that expects this failure. A group is expected only if each of its members is."""
    texts = [describe_exception(link) for link in exception_chain(exception)]
    for rule in rules:
        if rule.error is None or any(error_matches(rule.error, text) for text in texts):
            return rule
    if any(kind.__name__ == "BaseExceptionGroup" for kind in type(exception).__mro__):
        accepted = [accepting_rule(rules, member) for member in exception.exceptions]  # type: ignore[attr-defined]
        return accepted[0] if all(accepted) else None
    return None
