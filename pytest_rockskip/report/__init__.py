"""The review page and the job summary: a review is written in the form that its file name asks for."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_rockskip.files import write_atomically
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.report.job_summary import render_job_summary
from pytest_rockskip.report.masking import without_secrets
from pytest_rockskip.report.page import render_page
from pytest_rockskip.report.review import Review

_RENDERERS = {".html": render_page, ".md": render_job_summary}


def check_report_path(path: Path) -> None:
    """Refuse now what could not be written after a long run."""
    if path.suffix.lower() not in _RENDERERS:
        raise RockskipError("a report's name must end in .html (review page) or .md (job summary)", path)
    target = Path(os.path.realpath(path))
    try:
        target.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise RockskipError(f"cannot write the report: {error.strerror}", path) from None
    else:
        if not target.is_file():
            raise RockskipError("cannot write the report: this is a folder or a device", path)
    parent = next((parent for parent in target.parents if parent.exists()), Path(target.anchor))
    if not parent.is_dir():
        raise RockskipError(f"cannot write the report: {parent} is not a folder", path)
    if not os.access(parent, os.W_OK):
        raise RockskipError(f"cannot write the report: {parent} is not writable", path)


def write_report(path: Path, review: Review) -> None:
    """The one way from a review to a file, so that none holds a secret."""
    write_atomically(path, _RENDERERS[path.suffix.lower()](without_secrets(review)).encode())
