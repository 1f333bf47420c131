"""Keeps credentials and home folders out of the files that are written for a repository or an artifact.

Text that people read is `masked`. Text that is compared is `digested`, since a mask would hide a change.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

# Stars, so that in a pattern it matches the next secret too.
MASK = "***"
HOME = "~"

_SHORTEST_SECRET = 8
# Whole words, which TOKENIZER, MAX_TOKENS and MONKEY are not. PGPASSWORD and APIKEY are run together.
_SECRET_NAME = re.compile(r"(?:TOKEN|SECRETS?|PASSWORDS?|CREDENTIALS?|(?:(?<![A-Z])|API)KEY)(?![A-Z])")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")

# In each, the secret is the last group, or else the whole match.
_CREDENTIALS = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"""://([^\s/?#"<>]{1,2000})@""",
        r"""://([^\s/:@"<>]{1,200}:(?!\d+/)[^\s@"<>]{1,2000})@""",  # A password with a slash in it.
        r"""://[^\s?"'<>]{1,2000}\?([^\s"'<>]*[^\s"'<>.,:;)\]}])""",
        # urllib3's errors give the path without the host.
        r"""(?<![\w/.])/[^\s?"'<>]{0,2000}\?([\w.%-]{1,200}=[^\s"'<>]*[^\s"'<>.,:;)\]}])""",
        r"(?<![A-Za-z0-9])(?:(?:hf|api_org|gh[pousr]|npm)_[A-Za-z0-9]{30,}|(?:github_pat|wandb_v1)_\w{30,})",
        r"(?<![A-Za-z0-9])(?:(?:glpat|xox[abeprs]|pypi|sk)-(?=[\w-]{0,60}[A-Z0-9]\w{7})|AIza)[\w-]{20,}",
        # What pytest and unittest leave of a long one.
        r"(?<![A-Za-z0-9])(?:(?:hf|gh[pousr]|npm|github_pat)_|(?:glpat|xox[abeprs]|pypi|sk)-|AIza|eyJ)"
        r"(?=[a-z.]{0,30}[A-Z0-9\[])[A-Za-z0-9-]*(?:\.\.\.|\[\d+ chars\])[\w-]+",
        r"(?<![A-Za-z0-9])A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])",
        r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"\bBearer +((?=[a-z.-]{0,40}[A-Z0-9_])[\w.~+/=-]{16,})",
        r"""(?i:authorization)["':=, ]{1,6}(?i:basic|bearer|token) +([\w.~+/=-]{8,})""",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)",
    )
)
# Where pytest and unittest drop the middle of a long value, and where `tmp_path` cuts off a test's name.
_CUT = re.compile(r"\.\.\.|\[\d+ chars\]|[\\/]\w{30}()(?=\d+\b)")
# A path starts here: after no other folder's name, or straight after an option such as `-I`.
_PATH_START = r"(?:(?<![\w.~/\\*-])|(?<=\B-[IL])|(?<=\*\*\*)|(?<=file://)|(?<=\\[nt]))"
_ANY_HOME = (
    r"/(?:home|Users)/[\w.@-]*\w|/root|[A-Za-z]:[\\/]+Users[\\/]+(?:[\w.@~ -]{1,40}(?=[\\/])|[\w.@~-]*\w)"
)

# A test may unset a variable before its error is written, so each value that was seen stays a secret.
_seen_values: set[str] = set()


def masked(text: str) -> str:
    """The text with `***` for each secret and `~` for each home folder."""
    return _replaced(text, lambda _: MASK, lambda _: HOME)


def digested(text: str) -> str:
    """The text with a digest for each secret and home folder. Doing it twice changes nothing more."""
    return _replaced(text, _placeholder, _placeholder)


def digest(text: str) -> str:
    """Ten hex digits that change when the text does."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:10]


def remember_environment() -> None:
    """Note the secrets that are set now. Call it before tests can unset them."""
    _seen_values.update(_secrets_in(tuple(os.environ.items())))


def secrets_in(text: str) -> set[str]:
    """The secret variables' values as the text spells them, for a process with another environment."""
    remember_environment()
    return {text[start:end] for start, end in _value_spans(text)}


def remember(secrets: Iterable[str]) -> None:
    _seen_values.update(secrets)


def _placeholder(secret: str) -> str:
    return f"<hidden:{digest(secret)}>"


def _replaced(text: str, for_secret: Callable[[str], str], for_home: Callable[[str], str]) -> str:
    remember_environment()
    merged: list[list[int]] = []
    for start, end in sorted(_secret_spans(text)):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(end, merged[-1][1])
        else:
            merged.append([start, end])
    pieces, position = [], 0
    for start, end in merged:
        pieces += [text[position:start], for_secret(text[start:end])]
        position = end
    text = "".join([*pieces, text[position:]])
    homes, words = _homes(os.path.expanduser("~"))
    return homes.sub(lambda home: for_home(home[0]), text) if any(word in text for word in words) else text


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _CREDENTIALS:
        yield from (found.span(pattern.groups) for found in pattern.finditer(text))
    yield from _value_spans(text)


def _value_spans(text: str) -> Iterator[tuple[int, int]]:
    values = tuple(_seen_values)
    for value in values:
        if value in text:
            yield from (found.span() for found in re.finditer(re.escape(value), text))
    for cut in _CUT.finditer(text) if values else ():
        start, end = cut.span(cut.lastindex or 0)
        for value in values:
            head = _overlap(text[max(0, start - len(value)) : start], value)
            tail = _overlap(value, text[end : end + len(value)])
            if head + tail >= _SHORTEST_SECRET:
                yield start - head, end + tail


def _overlap(first: str, second: str) -> int:
    """The length of the longest text that ends the first and starts the second."""
    start = first.find(second[:1], max(0, len(first) - len(second))) if second else -1
    while start >= 0 and not second.startswith(first[start:]):
        start = first.find(second[0], start + 1)
    return len(first) - start if start >= 0 else 0


@lru_cache(maxsize=1)
def _secrets_in(environment: tuple[tuple[str, str], ...]) -> frozenset[str]:
    """Each value as messages spell it: plain, line by line, escaped, in a URL, and in a folder's name."""
    values = [
        value.strip()
        for name, value in environment
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(_CAMEL_HUMP.sub("_", name).upper())
    ]
    return frozenset(
        spelling
        for value in values
        for spelling in (
            *map(str.strip, value.splitlines()),
            value,
            repr(value)[1:-1],
            repr(value.encode(errors="replace"))[2:-1],
            json.dumps(value)[1:-1],
            quote(value, safe="", errors="replace"),
            quote_plus(value, errors="replace"),
            re.sub(r"\W", "_", value),
        )
        if len(value) >= _SHORTEST_SECRET <= len(spelling)
    )


@lru_cache(maxsize=1)
def _homes(own: str) -> tuple[re.Pattern[str], tuple[str, ...]]:
    """This user's home, wherever it is, and the usual places, for results that come from other machines.

    The search is slow, so it comes with words of which any match has one.
    """
    folders = re.split(r"[\\/]+", own.rstrip("/\\"))
    # Containers set HOME to `/` or `/tmp`, which name nobody.
    known = [r"[\\/]+".join(map(re.escape, folders)), _ANY_HOME] if len(folders) > 2 else [_ANY_HOME]
    return re.compile(rf"{_PATH_START}(?:{'|'.join(known)})(?![\w-])"), ("home", "Users", "root", folders[-1])
