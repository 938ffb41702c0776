"""Running one function over the blocks of a clip, on dask's threads or on a cluster."""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import dask.config
from dask.system import CPU_COUNT
from dask.threaded import ContextAwareThreadPoolExecutor

from napari_spacetime.core.progress import Progress, silent

T = TypeVar("T")

_POLL_SECONDS = 0.1
_USUAL_BYTES, _MOST_BYTES = 3 * 2**28, 3 * 2**30
"""The memory of the blocks that run at once, and what two large ones may take."""
_LARGE_BYTES = 2**29
"""The memory of a block after which it is worth handing back. It must be more than is allowed for a block that is
saved: those are so quick that touching the memory again would take a third of their time."""


def release_memory(used: int) -> None:
    """After work that `used` so many bytes, have glibc return what it freed. It keeps up to a gigabyte a thread."""
    if used > _LARGE_BYTES and sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def active_client() -> Any:
    """The `dask.distributed` client of this process, or None. Tasks on a worker get None, and run their own work."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        return distributed.default_client()
    return None


def thread_count() -> int:
    """Local threads: dask's `num_workers` setting, or one per core."""
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def frame_ranges(frames: int, length: int) -> list[tuple[int, int]]:
    """Cut `frames` into (start, stop) ranges of `length`; the last may be shorter."""
    return [(start, min(start + length, frames)) for start in range(0, frames, length)]


def map_blocks(
    function: Callable[..., T],
    blocks: Sequence[tuple[Any, ...]],
    progress: Progress = silent,
    stage: str = "",
    block_bytes: int = 1,
    local: bool = False,
) -> Iterator[T]:
    """Yield `function(*block)` for each block, in order.

    Blocks start in order and only a few run ahead of the consumer, which bounds memory and lets a video decode
    forwards. `progress` is called ten times a second even while a block runs, so cancelling never waits for one.
    On a cluster, the function and the blocks are pickled: pass frames as `window`s and outputs from `allocate`.
    `block_bytes` is the memory that one block needs, which limits the local threads on a machine of many cores.
    `local` blocks never go to a cluster.
    """
    client: Any = None if local else active_client()
    threads = min(thread_count(), max(_USUAL_BYTES // block_bytes, min(_MOST_BYTES // block_bytes, 2)))
    workers = max(sum(client.nthreads().values()) if client else threads, 1)
    pool = None if client else ContextAwareThreadPoolExecutor(workers)

    def submit(block: tuple[Any, ...]) -> Any:
        return pool.submit(function, *block) if pool else client.submit(_Task(function, block), pure=False)

    waiting = iter(blocks)
    running = deque(map(submit, islice(waiting, 2 * workers)))
    try:
        for done in range(len(blocks)):
            progress(stage, done / len(blocks))
            while not _finishes(running[0]):
                progress(stage, done / len(blocks))
            result = running.popleft().result()
            release_memory(block_bytes)
            running.extend(map(submit, islice(waiting, 1)))
            yield result
        progress(stage, 1.0)
    finally:
        for future in running:
            future.cancel()
        if pool:
            pool.shutdown(wait=False)


def run_blocks(
    function: Callable[..., object], blocks: Sequence[tuple[Any, ...]], progress: Progress = silent, stage: str = ""
) -> None:
    """`map_blocks` for functions that write their own output."""
    deque(map_blocks(function, blocks, progress, stage), maxlen=0)


def _finishes(future: Any) -> bool:
    try:
        future.exception(timeout=_POLL_SECONDS)
    except TimeoutError:
        return False
    return True


class _Task:
    """A call that dask treats as opaque, so that it neither walks nor computes the arguments."""

    def __init__(self, function: Callable[..., Any], block: tuple[Any, ...]) -> None:
        self.function, self.block = function, block

    def __call__(self) -> Any:
        return self.function(*self.block)
