"""The pytest command that records some tests, made from the command line of the run that failed them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_rockskip.graphs.store.folder import shown
from pytest_rockskip.secrecy import MASK, masked

# All else is kept, since any of a project's options may decide which tests exist and what they compile.
# These say where a run's output goes, how it is spread, or which share of the tests it takes.
_DROPPED_WITH_VALUE = frozenset(
    """
    -k -n -r --basetemp --color --cov-report --deselect --dist --durations --group --html --junit-xml
    --junitxml --log-file --max-worker-restart --maxfail --maxprocesses --num-shards --numprocesses
    --report-log --reruns --rockskip-dump --rockskip-log --rockskip-other-torch --rockskip-received
    --rockskip-report --shard-id --splits --tb --test-group --test-group-count --tx
    """.split()  # noqa: SIM905
)
_DROPPED = frozenset(
    """
    --exitfirst --failed-first --ff --last-failed --lf --pyargs --quiet --rockskip-prune
    --rockskip-strict --rockskip-upgrade --snapshot-update --snapshot-update-new-only --stepwise --sw
    --verbose
    """.split()  # noqa: SIM905
)
_TAKES_A_SECRET = re.compile(r"--([\w-]*[_-])?(token|secret|password|key|credentials?)", re.IGNORECASE)


def words_to_update(
    arguments: Sequence[str], paths: Sequence[str], targets: Sequence[str], here: Path
) -> list[str]:
    """`paths` are those of the `arguments` that pytest took for tests to run. The words are not quoted."""
    options = list(arguments)
    for path in filter(options.__contains__, paths):
        places = [at for at, word in enumerate(options) if word == path]
        # The same word may be an option's value, as in `--cov src src`.
        alone = [at for at in places if not at or "=" in options[at - 1] or options[at - 1][:1] != "-"]
        del options[(alone or places)[-1]]
    words = ["pytest", *(_shareable(target, here) for target in targets), "--snapshot-update"]
    for word in _kept(options):
        name, equals, value = word.partition("=")
        if equals and _TAKES_A_SECRET.fullmatch(name):
            words.append(f"{name}={MASK}")
        elif _TAKES_A_SECRET.fullmatch(words[-1]) and word[:1] != "-":
            words.append(MASK)
        else:
            words.append(masked(f"{name}={_shareable(value, here)}") if equals else _shareable(word, here))
    return words


def _shareable(word: str, here: Path) -> str:
    """A path within the home folder is made relative where it can be, since pytest expands no `~`."""
    if os.path.isabs(word) and masked(word) != word and masked(str(here)) != str(here):
        word = shown(Path(word), here)
    return masked(word)


def _kept(options: list[str]) -> Iterator[str]:
    words = iter(options)
    for word in words:
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if name in _DROPPED_WITH_VALUE:
            if word == name:
                next(words, None)
        # A file of arguments may name other tests.
        elif not (name in _DROPPED or word.startswith("@") or (word[:1] == "-" and set(word) <= set("-qvx"))):
            yield word
