import os
import socket

import dask.config
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import napari_spacetime as st
from napari_spacetime.cli import main
from napari_spacetime.core import scratch
from napari_spacetime.io.source import Source
from tests.large.tools import TOOLS, assert_same
from tests.measuring.samples import fringe, noisy, walkers


@pytest.fixture(scope="module")
def cluster(local, tmp_path_factory):
    """Two worker processes on loopback. `local` comes first, so that they find the kernels compiled."""
    with (
        dask.config.set({"distributed.worker.profile.enabled": False, "distributed.comm.timeouts.connect": "120s"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("workers"),
            silence_logs=50,
        ) as started,
    ):
        yield started


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 10_000)
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.mark.parametrize("tool", TOOLS)
def test_workers_read_their_own_blocks_and_give_the_local_result(cluster, videos, local, tmp_path, monkeypatch, tool):
    read_here, read = [], Source.read
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 10_000)
    monkeypatch.setattr(Source, "read", lambda *call: read_here.extend(range(*call[3:])) or read(*call))
    address = cluster.scheduler_address
    assert main([tool, str(videos[tool]), "-o", str(tmp_path), "--scheduler", address, "--debug"]) == 0
    result = st.load(next(tmp_path.glob("*.ome.zarr")))
    assert_same(result, local[tool])
    assert len(read_here) <= 60  # a few frames for the noise level and the contact sheet


@pytest.mark.parametrize(("tool", "stage"), [("group", "Measuring dynamics"), ("energy", "Saving")])
def test_a_worker_killed_in_mid_run_changes_nothing(client, videos, local, tmp_path, tool, stage):
    workers, killed = client.run(os.getpid), []

    def kill_a_busy_worker(now, done):
        busy = [address for address, tasks in client.processing().items() if tasks] if now == stage else []
        if busy and not killed:
            killed.append(psutil.Process(workers[busy[0]]))
            killed[0].kill()

    result = TOOLS[tool](st.open_clip(videos[tool]), progress=kill_a_busy_worker)
    assert_same(st.load(result.save(tmp_path / "result", kill_a_busy_worker)), local[tool])
    assert killed


def test_frames_in_memory_go_to_the_workers_too(client, videos, local):
    clip = st.open_clip(videos["group"])
    assert_same(st.group(clip.data[:], fps=clip.fps), local["group"])


def test_a_folder_that_workers_cannot_see_is_refused(client, tmp_path):
    folder = scratch.TemporaryFolder(tmp_path)
    folder.require_shared()
    folder.path.rmdir()  # as it looks from a worker with a disk of its own
    with pytest.raises(st.SpacetimeError, match="workers cannot see"):
        folder.require_shared()


def test_a_scheduler_that_does_not_answer_is_one_sentence(videos, tmp_path, capsys):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert main(["energy", str(videos["energy"]), "-o", str(tmp_path), "--scheduler", address]) == 1
    assert f"Error: No dask scheduler answers at {address}.\n" in capsys.readouterr().err


def test_measurements_are_the_local_ones(cluster, monkeypatch):
    stack, labels = noisy(fringe(24, period=6)), walkers(24)[1]

    def figures():
        traces = st.measure(stack, labels).traces.select_dtypes("number")
        return st.rhythm(stack).amplitude, np.asarray(st.velocity(stack).field), traces.to_numpy()

    here = figures()
    monkeypatch.setattr(scratch, "MEMORY_LIMIT", 10_000)
    with Client(cluster):
        for there, expected in zip(figures(), here, strict=True):
            np.testing.assert_allclose(there, expected, rtol=1e-4)
