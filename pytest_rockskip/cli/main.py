"""The `rockskip` command: picks a command's module and turns errors into exit statuses.

Each command is a module of this package with `add_arguments(parser)` and `run(args) -> int`.
Only the chosen one is imported, which keeps the quick commands quick.
"""

from __future__ import annotations

import argparse
import importlib
import io
import keyword
import os
import sys
from collections.abc import Sequence

from pytest_rockskip.messages import RockskipError, printable

COMMANDS = {
    "platform": "print the detected platform",
    "explain": "say which rules match a test, which applies here, and why the others do not",
    "check": "find invalid, duplicate, contradictory, expired, dead and suspiciously broad rules",
    "status": "show what each platform leaves out, which tests run nowhere, and what a change hides",
    "import": "turn other tools' skip lists into a table",
    "export": "print what this platform skips, for other runners",
    "record": "turn the failures in JUnit files or logs into rules",
    "triage": "run a suite to its end through crashes and hangs, and turn what really fails into rules",
    "audit": "rerun the tests that rules or the source skip, and find what now passes",
    "accept": "merge received snapshots from a CI matrix",
    "diff": "compare two snapshot files or folders, or two depyf dump folders",
}

# What a shell reports for SIGINT and SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 for fine, 1 for findings or differences, 2 for bad usage or unreadable input."""
    for stream in (sys.stdout, sys.stderr):
        # Redirected output is read back as UTF-8, and no test's name may crash a legacy console.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except SystemExit as stop:  # argparse's way out, after help or a usage error
        return stop.code if isinstance(stop.code, int) else 2
    except RockskipError as error:
        print("\n".join(map(printable, f"error: {error}".split("\n"))), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # As after `| head`. Without this, Python would fail again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return status


def _dispatch(arguments: list[str]) -> int:
    name = _take_command(arguments)
    module_name = f"{name}_" if keyword.iskeyword(name) else name
    command = importlib.import_module(f"{__package__}.{module_name}")
    # No abbreviations: one that works today would break when an option is added.
    parser = argparse.ArgumentParser(prog=f"rockskip {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    status: int = command.run(parser.parse_args(arguments))
    return status


def _take_command(arguments: list[str]) -> str:
    """Remove the command's name, which options such as `--table=x` may precede."""
    name = next((argument for argument in arguments if not argument.startswith("-")), None)
    if name is not None and name in COMMANDS:
        arguments.remove(name)
        return name

    parser = argparse.ArgumentParser(
        prog="rockskip",
        usage="rockskip COMMAND [options]",
        description="\n".join(f"  {command:<10}{summary}" for command, summary in COMMANDS.items()),
        epilog="`rockskip COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if "--version" in arguments:
        from importlib.metadata import version

        print(f"rockskip {version('pytest-rockskip')}")
        parser.exit()
    parser.parse_known_args(arguments)
    problem = "name a command" if name is None else f"unknown command {name!r}"
    parser.error(f"{problem}; the commands are {', '.join(COMMANDS)}")
