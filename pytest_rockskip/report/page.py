"""The review page: one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.report.groups import count_changes
from pytest_rockskip.report.page_data import page_data
from pytest_rockskip.report.review import Review, showable

_SCRIPTS = ("dom.js", "table.js", "drawing.js", "page.js")


def render_page(review: Review) -> str:
    scripts = [_dagre()] if review.groups else []
    scripts.append("\n".join(['"use strict";', *map(_template, _SCRIPTS)]))
    # `<` is the one character that could end the script element that holds the data.
    data = json.dumps(page_data(review.groups), separators=(",", ":")).replace("<", r"\u003c")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["text"] = showable
    return environment.from_string(_template("page.html")).render(
        review=review,
        total=count_changes(review.groups),
        first_view=_first_view(review),
        style=Markup(_template("page.css")),
        data=Markup(data),
        scripts=list(map(Markup, scripts)),
        digests=list(map(_digest, scripts)),
    )


def _first_view(review: Review) -> str:
    filled = [name for name, found in review.listings.items() if any(listing.items for listing in found)]
    return filled[0].lower() if filled and not review.groups else "graphs"


def _template(name: str) -> str:
    return (files("pytest_rockskip.report") / "templates" / name).read_text(encoding="utf-8")


def _dagre() -> str:
    """The layout library, with its licence notices."""
    try:
        return (files("dagre_py") / "js" / "dagre-d3.min.js").read_text(encoding="utf-8")
    except (ImportError, OSError):
        raise RockskipError("the review page needs dagre to draw: pip install dagre-py==0.1.7") from None


def _digest(script: str) -> str:
    """For the page's content security policy, under which no other script can run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
