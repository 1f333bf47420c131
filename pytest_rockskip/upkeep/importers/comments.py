"""From a list's comments to a rule's reason and issue."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_MAX_REASON_LENGTH = 1000

_COMMENTED_OUT = re.compile(r"""(["'])[\w ().\[\]-]+\1,?(?:\s*#.*)?|[\w./\\-]+\.py::\w[\w:]*(?:\[.*\])?""")
_LINK = re.compile(r"""https?://[^\s<>"'`|]+""")


class Why(NamedTuple):
    reason: str
    issue: str | None


NO_REASON = Why("The imported list gives no reason", None)


def explained_by(comments: Sequence[str]) -> Why | None:
    """What comment lines say of the entry below them; None if nothing."""
    lines: list[str] = []
    for comment in comments:
        line = comment.lstrip("#").strip()
        if _COMMENTED_OUT.fullmatch(line):
            lines.clear()  # What stood above was about that entry.
        elif any(map(str.isalnum, line)):
            lines.append(line)
    text = " ".join(" ".join(lines).split())
    if not text:
        return None
    reason = text if len(text) <= _MAX_REASON_LENGTH else text[:_MAX_REASON_LENGTH] + "..."
    return Why(reason, issue_in(text))


def with_trailing(above: Why | None, comment: str) -> Why | None:
    """Add the comment on the entry's own line, which the entries after it do not inherit."""
    own = explained_by([comment])
    if own is None or above is None:
        return own or above
    return Why(f"{above.reason} ({own.reason})", own.issue or above.issue)


def issue_in(text: str) -> str | None:
    """The first link to an issue, else the first link."""
    links = [link.rstrip(".,;:!?)]*") for link in _LINK.findall(text)]
    return min(links, key=lambda link: "/issues/" not in link, default=None)
