"""The one channel between the xdist controller and each worker. Values are anything that pickles.

xdist's own `workeroutput` arrives only at the end, and never from a worker that crashed. What is sent here
is on its way when the call returns, and arrives before the worker's next report or the news of its death.
"""

from __future__ import annotations

import contextlib
import queue
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pickle import dumps, loads  # By name, as a test may replace them in their module.
from typing import Any

import pytest

_INPUT = "rockskip_link"
_STOP = "stop the run"
_HUB = pytest.StashKey["Hub"]()
_LINK = pytest.StashKey["Link"]()


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def worker_id(node: Any) -> str:
    """The name of one of xdist's nodes. A worker that replaces a crashed one has a new name."""
    return str(node.gateway.id)


def link_of(config: pytest.Config) -> Link | None:
    """In a worker, the way to the controller."""
    if offered := getattr(config, "workerinput", {}).pop(_INPUT, None):
        config.stash[_LINK] = Link(*offered)
    return config.stash.get(_LINK, None)


def hub_of(config: pytest.Config) -> Hub:
    """On the controller, the way to the workers. Without xdist there are just none."""
    if _HUB not in config.stash:
        config.stash[_HUB] = Hub(config)
        config.pluginmanager.register(config.stash[_HUB], "rockskip-workers")
    return config.stash[_HUB]


def give(config: pytest.Config, topic: str, value_for: Callable[[Any], object]) -> None:
    """Hand `value_for(node)` to each worker as it starts. In a worker this does nothing."""
    if not is_worker(config):
        hub_of(config).gifts[topic] = value_for


def given(config: pytest.Config, topic: str) -> Any:
    """What the controller handed to this worker, or None."""
    link = link_of(config)
    return link.gifts.get(topic) if link else None


def listen(config: pytest.Config, topic: str, listener: Callable[[str, Any], None]) -> None:
    """On the controller, have `listener(worker id, value)` called on execnet's thread for each message."""
    hub_of(config).listeners[topic].append(listener)


def told_by_workers(config: pytest.Config, topic: str) -> dict[str, Any]:
    """On the controller, the last that each worker said on a topic, by worker id. Empty without xdist."""
    return config.stash[_HUB].told(topic) if _HUB in config.stash else {}


class Link:
    """A worker's end."""

    def __init__(self, channel: Any, gifts: bytes, shares_tests: bool) -> None:
        self.channel = channel
        self.gifts: dict[str, Any] = loads(gifts)
        self.shares_tests = shares_tests  # Then xdist wants the same collection from every worker.
        # Called on execnet's thread when the controller has gone, be it at the end of the run or killed.
        self.on_close: list[Callable[[], None]] = []
        self._answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        channel.setcallback(self._deliver, endmarker=None)

    def tell(self, topic: str, value: object) -> None:
        self.channel.send(dumps((topic, value, False)))

    def exchange(self, topic: str, value: object) -> list[Any]:
        """While collecting, wait until every worker has spoken on the topic. All get the same list."""
        self.channel.send(dumps((topic, value, True)))
        if (answer := self._answers.get()) is None:
            self._answers.put(None)  # For any later exchange.
            raise EOFError("the xdist controller has gone")
        return list(loads(answer))

    def stop_run(self, cause: str) -> None:
        """Make this worker's coming end a usage error. xdist would restart it, or go on without it."""
        self.tell(_STOP, cause)

    def _deliver(self, message: bytes | None) -> None:
        self._answers.put(message)
        if message is None:
            for callback in self.on_close:
                callback()


class Hub:
    """The controller's end. Messages arrive on execnet's threads."""

    def __init__(self, config: pytest.Config) -> None:
        self.gifts: dict[str, Callable[[Any], object]] = {}
        self.listeners: defaultdict[str, list[Callable[[str, Any], None]]] = defaultdict(list)
        self._config = config
        self._lock = threading.Lock()
        self._channels: dict[str, Any] = {}
        self._told: dict[str, dict[str, Any]] = {}
        self._yet_to_start = 0
        self._collecting: set[str] = set()
        self._waiting: list[tuple[str, str]] = []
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
        worker = worker_id(node)
        with self._lock:
            self._yet_to_start -= 1
            self._collecting.add(worker)
        channel = self._channels[worker] = node.gateway.newchannel()
        channel.setcallback(partial(self._receive, worker))
        gifts = {topic: value_for(node) for topic, value_for in self.gifts.items()}
        node.workerinput[_INPUT] = (channel, dumps(gifts), self._config.option.dist != "each")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._stop_waiting_for(worker_id(node))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        worker = worker_id(node)
        self._stop_waiting_for(worker)
        if cause := self.told(_STOP).get(worker):
            raise pytest.UsageError(f"worker {worker}: {cause}")

    def _stop_waiting_for(self, worker: str) -> None:
        with self._lock:
            self._collecting.discard(worker)
        self._answer()

    def _receive(self, worker: str, message: bytes) -> None:
        topic, value, waits = loads(message)
        with self._lock:
            self._told.setdefault(topic, {})[worker] = value
            if waits:
                self._waiting.append((topic, worker))
        for listener in self.listeners.get(topic, ()):
            listener(worker, value)
        if waits:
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
        for topic, worker in ready:
            with contextlib.suppress(OSError):  # The worker may have died.
                self._channels[worker].send(dumps(self._answers[topic]))
