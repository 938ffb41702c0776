import threading

import dask
import pytest

import napari_spacetime as st
from napari_spacetime.core.blocks import map_blocks


def test_results_come_in_order_and_progress_ends_at_one():
    shares = []
    results = list(map_blocks(pow, [(n, 2) for n in range(20)], lambda _, done: shares.append(done)))
    assert results == [n * n for n in range(20)]
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_cancelling_does_not_wait_for_a_block_and_starts_no_more():
    release, started = threading.Event(), []

    def cancel_once_started(stage, done):
        if started:
            raise st.Cancelled

    with dask.config.set(num_workers=1), pytest.raises(st.Cancelled):
        list(map_blocks(lambda n: started.append(n) or release.wait(60), [(0,), (1,), (2,)], cancel_once_started))
    release.set()
    assert started == [0]


def test_blocks_that_need_much_memory_run_one_at_a_time():
    with dask.config.set(num_workers=8):
        assert len(set(map_blocks(threading.get_ident, [()] * 50, block_bytes=2**40))) == 1


def test_a_fault_in_a_block_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_blocks(divmod, [(1, 1), (1, 0)]))


def test_memory_is_handed_back_only_after_large_blocks(monkeypatch):
    from napari_spacetime.core import blocks

    trims = []
    monkeypatch.setattr(blocks.sys, "platform", "linux")
    monkeypatch.setattr(blocks.ctypes, "CDLL", lambda _: type("Library", (), {"malloc_trim": trims.append}))
    for size, expected in ((2**20, []), (2**30, [0, 0])):
        assert list(blocks.map_blocks(abs, [(-1,), (-2,)], block_bytes=size)) == [1, 2]
        assert trims == expected
