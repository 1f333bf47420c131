"""What the writers of a log share: a run's time and commit, a file's name, and masking in bulk."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path

from pytest_rockskip.runs.log import SUFFIX
from pytest_rockskip.runs.result import TIME_FORMAT
from pytest_rockskip.secrecy import masked

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_SECONDS_FOR_GIT = 10


def time_now() -> str:
    return datetime.now(timezone.utc).strftime(TIME_FORMAT)


def new_id() -> str:
    return os.urandom(6).hex()


def new_log_name(prefix: str) -> str:
    """Unique across shards and machines, so that artifacts can be merged into one folder."""
    return f"{prefix}-{time.strftime('%Y%m%d-%H%M%S')}-{new_id()}{SUFFIX}"


def commit_of(root: Path) -> str:
    """The commit that is checked out, or the CI job's where git cannot tell. Empty if neither is known."""
    known = [os.environ.get(name, "") for name in ("GITHUB_SHA", "CI_COMMIT_SHA")]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        git = subprocess.run(
            ["git", "rev-parse", "HEAD"],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_FOR_GIT,
            check=False,
        )
        known.insert(0, git.stdout.decode(errors="replace").strip())
    return next(filter(_COMMIT.fullmatch, known), "")


def masked_each(texts: Iterable[str]) -> dict[str, str]:
    """Each text's masked form. Most of the cost of `masked` is per call, and a suite has many ids."""
    distinct = list(dict.fromkeys(texts))
    simple = [text for text in distinct if "\n" not in text]
    lines = masked("\n".join(simple)).split("\n")
    # A mask may span lines, as that of a private key does.
    known = dict(zip(simple, lines, strict=True)) if len(lines) == len(simple) else {}
    return {text: known[text] if text in known else masked(text) for text in distinct}
