"""Keeps pytest's log capture from changing what torch does."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def without_trace_log() -> Iterator[None]:
    """pytest 9.2 listens to every logger, and a listener switches on torch's structured tracing.

    That slows the compile, and buries a failure under hundreds of empty log lines.
    """
    log = logging.getLogger("torch.__trace")
    listeners = [handler for handler in log.handlers if type(handler).__module__ == "_pytest.logging"]
    with contextlib.ExitStack() as stack:
        for handler in listeners:
            log.removeHandler(handler)
            stack.callback(log.addHandler, handler)
        yield
