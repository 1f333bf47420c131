"""The earlier names of what `formats` provides."""

from pytest_rockskip.graphs.formats import NewerFormatError, parse, read
from pytest_rockskip.graphs.formats import head as render_head
from pytest_rockskip.graphs.formats import write as render

__all__ = ["NewerFormatError", "parse", "read", "render", "render_head"]
