"""The fenced blocks of the manual, so that tests can run what it shows."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    """Every block of that language on a page such as "docs/skip-tables.md"."""
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```$", text, re.DOTALL | re.MULTILINE)
    assert found, f"{page} has no {language} block"
    return [textwrap.dedent(block) for block in found]
