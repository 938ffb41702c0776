"""A second process helps to compile kernels."""

import os
import subprocess
import sys

import pytest

REHEARSED = """
import pathlib, time
from napari_spacetime.core import jit

@jit.kernel
def double(x):
    return 2 * x

if __name__ == "__main__":
    with jit.rehearsed_by("understudy"):
        double(1)
        double(1.0)
    while jit._Rehearsal.started and not pathlib.Path("starts").exists():
        time.sleep(0.01)
    print(jit._Rehearsal.started)
"""


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="one core gains nothing")
def test_a_second_process_starts_only_while_kernels_are_uncompiled(tmp_path):
    (tmp_path / "tool.py").write_text(REHEARSED)
    (tmp_path / "understudy.py").write_text("open('starts', 'a').close()")
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": paths}
    for first in (True, False):
        printed = subprocess.check_output([sys.executable, "tool.py"], cwd=tmp_path, env=environment, timeout=120)
        assert printed.strip() == str(first).encode()
        assert (tmp_path / "starts").exists() == first
        (tmp_path / "starts").unlink(missing_ok=True)
