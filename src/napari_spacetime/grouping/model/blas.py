"""Keeping BLAS to one thread. Its threads wait for each other by spinning, which costs more than small products do."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_lock, _limit, _users = Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first of our threads to come sets it, and the last to go lifts it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
