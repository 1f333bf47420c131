"""How `rockskip audit` and the pytest that it starts talk: through two files in a private folder."""

from __future__ import annotations

import os
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_rockskip.upkeep.audit.verdicts import Survey

VARIABLE = "_ROCKSKIP_AUDIT_FOLDER"
DEFAULT_TIME_LIMIT = 300


@dataclass(frozen=True)
class Request:
    time_limit: float | None = None
    # After the first round, the tests to run again, by platform.
    only: Mapping[str, frozenset[str]] | None = None


def write_request(folder: Path, request: Request) -> None:
    (folder / "request").write_bytes(pickle.dumps(request))


def take_request() -> tuple[Path | None, Request]:
    # Removed, so that a pytest started by a test does not answer in this one's place.
    if folder := os.environ.pop(VARIABLE, None):
        return Path(folder), pickle.loads(Path(folder, "request").read_bytes())
    return None, Request()


def write_answer(folder: Path, surveys: list[Survey]) -> None:
    (folder / "answer").write_bytes(pickle.dumps(surveys))


def read_answer(folder: Path) -> list[Survey]:
    answer = folder / "answer"
    return list(pickle.loads(answer.read_bytes())) if answer.exists() else []
