"""Every private name of pytest and execnet that the plugin uses, so that a new release breaks one file."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from traceback import walk_stack, walk_tb
from typing import Any

import pytest
from _pytest._io.saferepr import safeformat, saferepr
from _pytest.fixtures import FixtureDef
from _pytest.junitxml import LogXML
from _pytest.outcomes import Failed as Failed
from _pytest.skipping import evaluate_condition, evaluate_xfail_marks


def skip_at_test(reason: str) -> BaseException:
    """What pytest's own skip marker raises: the report places it at the test, not in the plugin."""
    return pytest.skip.Exception(reason, _use_item_location=True)


def is_marked_xfail(item: pytest.Item) -> bool:
    """Whether an `xfail` marker's condition holds."""
    return evaluate_xfail_marks(item) is not None


def reason_if_in_force(item: pytest.Item, mark: pytest.Mark) -> str | None:
    """The reason of a `skip`, `skipif` or `xfail` marker. None if its condition is false or invalid."""
    conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
    if mark.name == "skip" or not conditions:
        return str(mark.kwargs.get("reason", mark.args[0] if mark.args else ""))
    try:
        results = (evaluate_condition(item, mark, condition) for condition in conditions)
        return next((str(reason) for holds, reason in results if holds), None)
    except Failed:
        return None


def hide_markers(item: pytest.Item, is_hidden: Callable[[pytest.Mark], bool]) -> None:
    """Hide them from this test alone, also its class's or module's. All look-ups use the replaced method."""
    every = item.iter_markers_with_node
    vars(item)["iter_markers_with_node"] = lambda name=None: (
        one for one in every(name) if not is_hidden(one[1])
    )


def unreported_errors(item: pytest.Item) -> list[pytest.ExceptionInfo[BaseException]]:
    """The errors of a `unittest.TestCase` for which no report has been made yet."""
    return list(getattr(item, "_excinfo", None) or ())


def subtest_being_reported() -> tuple[str | None, dict[str, str]] | None:
    """Within `pytest_runtest_makereport`, a subtest's message and the repr of each of its parameters.

    pytest 9 and pytest-subtests attach them to the report only afterwards, so the caller's frame is read.
    """
    for frame, _ in walk_stack(None):
        name, module = frame.f_code.co_name, frame.f_globals.get("__name__", "")
        if name == "call_and_report":
            break
        if not module.startswith(("_pytest.", "pytest_subtests")):
            continue
        if name in ("addSubTest", "_addSubTest"):
            test = frame.f_locals["test"]
            message, parameters = test._message, test.params
        elif name in ("__exit__", "test"):  # The latter in pytest-subtests before 0.13.
            given = vars(frame.f_locals["self"]) if name == "__exit__" else frame.f_locals
            message, parameters = given.get("msg"), given.get("kwargs", {})
        else:
            continue
        # unittest marks a missing message with a bare object.
        has_message = message is not None and type(message) is not object
        return str(message) if has_message else None, {
            key: _repr_of(value) for key, value in parameters.items()
        }
    return None


def _repr_of(value: object) -> str:
    """The whole repr, since two subtests may differ anywhere, with a set's members in order."""
    return safeformat(value) if isinstance(value, set | frozenset) else saferepr(value, maxsize=None)


def shared_fixtures_of(item: pytest.Item) -> list[str]:
    """Until its teardown, the fixtures of a wider scope that the test uses, also by `getfixturevalue`."""
    in_use = getattr(getattr(item, "_request", None), "_fixture_defs", {})
    return [name for name, fixture in in_use.items() if fixture.scope != "function"]


def by_shared_fixture(
    failure: BaseException, name: str | None = None
) -> list[tuple[str | None, BaseException]]:
    """A failure's parts, each with the fixture of a wider scope in whose teardown it arose, if any."""
    is_ending = False
    for frame, _ in walk_tb(failure.__traceback__):
        if frame.f_code is FixtureDef.finish.__code__:
            fixture = frame.f_locals["self"]
            name = None if fixture.scope == "function" else fixture.argname
        is_ending = frame.f_code.co_name in ("finish", "teardown_exact")
    # pytest raises a group of its own where several teardowns fail.
    members = getattr(failure, "exceptions", ()) if is_ending else ()
    return [part for member in members for part in by_shared_fixture(member, name)] or [(name, failure)]


def end_fixtures(session: pytest.Session) -> None:
    session._setupstate.teardown_exact(None)


def junit_writers(config: pytest.Config) -> list[LogXML]:
    """pytest's JUnit writer, and any of a subclass, such as PyTorch's."""
    return [plugin for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, LogXML)]


def withhold_reports(config: pytest.Config) -> None:
    """In a worker, keep xdist from sending the five messages that go with each test."""
    plugins = config.pluginmanager.get_plugins()
    interactor: Any = next(one for one in plugins if type(one).__name__ == "WorkerInteractor")
    send = interactor.sendevent

    def send_others(name: str, **values: object) -> None:
        if name not in ("logstart", "testreport", "logfinish"):
            send(name, **values)

    interactor.sendevent = send_others


def worker_pid(node: Any) -> int | None:
    """The process of one of xdist's nodes, if this machine started it."""
    try:
        return int(node.gateway._io.popen.pid)
    except AttributeError:
        return None


def worker_status(node: Any) -> int | None:
    """The exit status of a node that has died, if this machine started it and it is gone within a moment."""
    try:
        return int(node.gateway._io.popen.wait(1))
    except (AttributeError, subprocess.TimeoutExpired):
        return None


def abandon_worker(node: Any) -> None:
    """Have xdist take a node for dead although its pipe is still open, and ignore it from now on."""
    if not node._down:
        node._down = True
        node.notify_inproc("errordown", node=node, error="it could not be ended")
        node.putevent = lambda event: None


def pipe_to_controller(channel: Any) -> int | None:
    """In a worker, the file descriptor under a channel. None for a socket, or once it is closed."""
    try:
        return int(channel.gateway._io.outfile.fileno())
    except (AttributeError, OSError, ValueError):
        return None


def fixtures_in_use(user: pytest.Item | pytest.FixtureRequest) -> list[FixtureDef[Any]]:
    """The fixtures that a test has asked for so far, with any that one of them overrides and builds on."""
    request: Any = getattr(user, "_request", user)
    used = []
    for name, fixture in request._fixture_defs.items():
        namesakes = list(request._arg2fixturedefs.get(name, ()))
        earlier = namesakes[: namesakes.index(fixture)] if fixture in namesakes else []
        used.append(fixture)
        while earlier and name in used[-1].argnames:
            used.append(earlier.pop())
    return used
