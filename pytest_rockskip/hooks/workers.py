"""A channel between the xdist controller and each worker.

xdist's own `workeroutput` arrives only at the end, and never from a worker that crashed.
"""

from __future__ import annotations

import contextlib
import threading
from functools import partial
from typing import Any

import pytest

from pytest_rockskip.hooks.platform import platform_of, share_probe
from pytest_rockskip.hooks.skipping.settings import CONTROLLER_TABLES
from pytest_rockskip.skips.table import tables_in_environment

_INPUT = "rockskip_link"
_HUB = pytest.StashKey["Hub"]()
_LINK = pytest.StashKey["Link"]()


def install(config: pytest.Config) -> None:
    if given := getattr(config, "workerinput", {}).pop(_INPUT, None):
        config.stash[_LINK] = Link(*given)
    else:
        config.stash[_HUB] = Hub(config)
        config.pluginmanager.register(config.stash[_HUB], "rockskip-workers")


def link_of(config: pytest.Config) -> Link | None:
    """In a worker, the way to the controller."""
    return config.stash.get(_LINK, None)


def told_by_workers(config: pytest.Config, topic: str) -> dict[str, Any]:
    """On the controller, what each worker said on a topic, by worker id. Empty without xdist."""
    return config.stash[_HUB].told(topic) if _HUB in config.stash else {}


class Link:
    """A worker's end. Values are of built-in types."""

    def __init__(self, channel: Any, controller_platform: str, shares_tests: bool) -> None:
        self.controller_platform = controller_platform
        self.shares_tests = shares_tests  # Then xdist wants the same collection from every worker.
        self._channel = channel

    def tell(self, topic: str, value: object) -> None:
        self._channel.send((topic, value, False))

    def exchange(self, topic: str, value: object) -> list[Any]:
        """Wait until every worker has spoken on the topic. All get the same list of values."""
        self._channel.send((topic, value, True))
        return list(self._channel.receive())


class Hub:
    """The controller's end. Messages arrive on execnet's threads."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._yet_to_start = 0
        self._collecting: set[str] = set()
        self._told: dict[str, dict[str, Any]] = {}
        self._waiting: list[tuple[str, Any]] = []
        self._answers: dict[str, list[Any]] = {}

    def told(self, topic: str) -> dict[str, Any]:
        with self._lock:
            # Short ids first, so that gw10 follows gw9.
            return dict(sorted(self._told.get(topic, {}).items(), key=lambda pair: (len(pair[0]), pair[0])))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._yet_to_start = len(specs)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        config = self._config
        with self._lock:
            self._yet_to_start -= 1
            self._collecting.add(node.gateway.id)
        channel = node.gateway.newchannel()
        channel.setcallback(partial(self._receive, node.gateway.id, channel))
        node.workerinput[_INPUT] = (channel, str(platform_of(config)), config.option.dist != "each")
        node.workerinput[CONTROLLER_TABLES] = [path.as_posix() for path in tables_in_environment()]
        share_probe(config, node.workerinput)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._stop_waiting_for(node.gateway.id)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._stop_waiting_for(node.gateway.id)
        # Otherwise xdist would restart the worker, or go on without it.
        if error := self.told("error").get(node.gateway.id):
            raise pytest.UsageError(f"worker {node.gateway.id}: {error}")

    def _stop_waiting_for(self, worker: str) -> None:
        with self._lock:
            self._collecting.discard(worker)
        self._answer()

    def _receive(self, worker: str, channel: Any, message: tuple[str, object, bool]) -> None:
        topic, value, waits = message
        with self._lock:
            self._told.setdefault(topic, {})[worker] = value
            if waits:
                self._waiting.append((topic, channel))
        self._answer()

    def _answer(self) -> None:
        with self._lock:
            for topic, _ in self._waiting:
                values = self._told[topic]
                if self._yet_to_start <= 0 and self._collecting <= values.keys():
                    # A worker that replaces a crashed one gets the answer that the others got.
                    self._answers.setdefault(topic, [values[worker] for worker in sorted(values)])
            ready = [pair for pair in self._waiting if pair[0] in self._answers]
            self._waiting = [pair for pair in self._waiting if pair[0] not in self._answers]
        for topic, channel in ready:
            with contextlib.suppress(OSError):  # The worker died while it waited.
                channel.send(self._answers[topic])
