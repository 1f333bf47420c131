"""Every private name of pytest and execnet that the plugin uses, so that a new release breaks one file."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.junitxml import LogXML
from _pytest.outcomes import Failed as Failed
from _pytest.skipping import evaluate_xfail_marks


def skip_at_test(reason: str) -> BaseException:
    """What pytest's own skip marker raises: the report places it at the test, not in the plugin."""
    return pytest.skip.Exception(reason, _use_item_location=True)


def is_marked_xfail(item: pytest.Item) -> bool:
    """Whether an `xfail` marker's condition holds."""
    return evaluate_xfail_marks(item) is not None


def unreported_errors(item: pytest.Item) -> list[pytest.ExceptionInfo[BaseException]]:
    """Those of a `unittest.TestCase` for which no report has been made yet."""
    return list(getattr(item, "_excinfo", None) or ())


def junit_writers(config: pytest.Config) -> list[LogXML]:
    """pytest's own, and subclasses such as PyTorch's."""
    return [plugin for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, LogXML)]


def worker_pid(node: Any) -> int | None:
    """The process of one of xdist's nodes, if this machine started it."""
    try:
        return int(node.gateway._io.popen.pid)
    except AttributeError:
        return None


def pipe_to_controller(channel: Any) -> int | None:
    """In a worker, the file descriptor under a channel. None for a socket, or once it is closed."""
    try:
        return int(channel.gateway._io.outfile.fileno())
    except (AttributeError, OSError, ValueError):
        return None
