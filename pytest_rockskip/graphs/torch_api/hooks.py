"""Which hooks serve which need. Watches share them: each is in place while any watch needs it."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

from pytest_rockskip.graphs.torch_api import autograd, calls, frames, inductor, saving
from pytest_rockskip.graphs.torch_api.manifest import require


def _watching_one_thread() -> contextlib.AbstractContextManager[None]:
    from pytest_rockskip.graphs.torch_api.one_thread import watching_one_thread  # It imports AOTAutograd.

    return watching_one_thread()


_BY_NEED: dict[str, tuple[Callable[[], contextlib.AbstractContextManager[None]], ...]] = {
    "dynamo": (calls.watching_calls, frames.watching_frames),  # every watch has this need
    "copies": (),  # `DynamoGraph.module`
    "aot": (),  # it is an error if AOTAutograd runs and no graph of it is seen
    "sizes": (frames.watching_sizes,),
    "splits": (frames.watching_splits,),
    "code": (calls.watching_code_runs,),
    "saves": (saving.watching_saves,),
    "backward": (autograd.watching_backwards,),
    "threads": (_watching_one_thread,),
    # These two change the compile: its backward is compiled at once.
    "post_grad": (inductor.watching_post_grad,),
    "inductor": (inductor.watching_inductor,),
}

_users: Counter[str] = Counter()
_installed: dict[str, contextlib.ExitStack] = {}


@contextlib.contextmanager
def serving(need: str) -> Iterator[None]:
    if not _users[need]:
        require(need)
        with contextlib.ExitStack() as stack:
            for watching in _BY_NEED[need]:
                stack.enter_context(watching())
            _installed[need] = stack.pop_all()
    _users[need] += 1
    try:
        yield
    finally:
        _users[need] -= 1
        if not _users[need]:
            _installed.pop(need).close()
