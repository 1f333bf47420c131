"""Running the `rockskip` command in this process, in the current folder."""

import contextlib
import io
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

from pytest_rockskip.cli.main import main
from pytest_rockskip.skips.table import parse_table


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rules(self):
        """Of the table that was printed."""
        assert self.status == 0, self.err
        return parse_table(self.out).rules

    @property
    def warnings(self):
        """Without the count that an import ends with."""
        return re.sub(r"[\d,]+ entr\w+ read, [\d,]+ left out\n\Z", "", self.err)

    @property
    def tally(self):
        """The count that an import ends with."""
        return self.err.splitlines()[-1]

    @property
    def patterns(self):
        return [pattern.text for rule in self.rules for pattern in rule.patterns]


def rockskip(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Result(status, out.getvalue(), err.getvalue())


def write(name, text):
    """Line 1 is the first line that holds text."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(textwrap.dedent(text).lstrip("\n").encode())
    return name


def imported(name, text, *options):
    return rockskip("import", write(name, text), *options)


def collected(*node_ids):
    summary = f"\n\n{len(node_ids)} tests collected in 0.01s\n"
    return "--collected=" + write("collected.txt", "\n".join(node_ids) + summary)


def table(*rules, name="rockskip.toml"):
    """Rules as their fields with `; ` between them. Each gets a reason, and the first starts on line 3."""
    blocks = ("[[rule]]\n" + rule.replace("; ", "\n") + '\nreason = "why"\n' for rule in rules)
    return write(name, 'version = 1\ntags = ["asan"]\n' + "".join(blocks))
