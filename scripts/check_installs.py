"""Install the committed project as users do, outside the checkout and read-only, and run it."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from scripts.run import ROOT, call, program

UV = (sys.executable, "-m", "uv", "--quiet")

_IN_A_VIEWER = """
import napari, qtpy, napari_spacetime as st
from napari_spacetime import actions

viewer = napari.Viewer()
clip, truth = viewer.open_sample("napari-spacetime", "garden")
for name in ("Energy", "Grouping", "Discovery", "Annotate", "Score"):
    viewer.window.add_plugin_dock_widget("napari-spacetime", name)
regions = actions.group_regions(viewer, clip)[0]
index = actions.result_of(actions.score_layer(viewer, regions, truth)[0]).summary["ari"]
assert index > 0.7 and viewer.screenshot().std() > 10
print(f"  napari {napari.__version__}, {qtpy.API_NAME} {qtpy.QT_VERSION}: adjusted Rand index {index:.2f}")
viewer.close()
"""


@dataclass(frozen=True)
class Case:
    """One way to install."""

    newest_python: bool
    binding: str
    from_git: bool = False
    resolution: str = "highest"


CASES = {
    "wheel": Case(newest_python=False, binding="pyqt6"),
    "git": Case(newest_python=True, binding="pyside6", from_git=True),
    "lowest": Case(newest_python=False, binding="pyqt6", resolution="lowest-direct"),
}


def install(case: Case, python: str, clone: Path, environment: Path) -> None:
    """Make `environment` and put the project in it."""
    call(*UV, "venv", "--seed", "--python", python, environment)
    if case.from_git:
        wanted = f"napari-spacetime[{case.binding}] @ git+{clone.as_uri()}"
        call(program("python", environment), "-m", "pip", "install", "--quiet", "--no-compile", wanted)
        return
    # Copies, since changing the permissions of a hard link would change uv's cache.
    into = (*UV, "pip", "install", "--link-mode=copy", "--python", environment)
    # The bounds are direct requirements, and so resolved to their lowest, only when they are read from the project.
    call(*into, "--resolution", case.resolution, "-r", clone / "pyproject.toml", "--extra", case.binding)
    call(*UV, "build", "--out-dir", clone / "dist", clone)
    call(*into, *(clone / "dist").glob("*.whl"))


def set_writable(folder: Path, writable: bool) -> None:
    """Give or take write permission throughout `folder`."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | 0o200 if writable else path.stat().st_mode & ~0o222)


def try_out(environment: Path, work: Path) -> None:
    """Validate the manifest, run the demo with no display and no writable home, then work in a real viewer."""
    # root writes anywhere, unless it gives that up.
    obey = ("setpriv", "--bounding-set=-dac_override") if os.name == "posix" and os.geteuid() == 0 else ()
    hidden = ("PYTHONPATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
    at_home = {name: value for name, value in os.environ.items() if name not in hidden} | {"HOME": str(work)}
    homeless = {name: value for name, value in at_home.items() if "DISPLAY" not in name} | {"HOME": str(environment)}
    python, probe = program("python", environment), "import os, sys; sys.exit(os.access(sys.prefix, os.W_OK))"
    if os.name == "posix" and subprocess.call([*obey, python, "-c", probe]):
        sys.exit(f"{environment} could not be made read-only.")
    call(*obey, program("npe2", environment), "validate", "napari-spacetime", "--imports", cwd=work, env=at_home)
    call(*obey, program("napari-spacetime", environment), "demo", cwd=work, env=homeless)
    if not list(work.glob("spacetime-demo/*.png")):
        sys.exit("The demo wrote no picture.")
    call(*obey, python, "-c", _IN_A_VIEWER, cwd=work, env=at_home)


def run_tests(environment: Path, clone: Path, paths: list[str]) -> None:
    """The tests' own packages may ask for newer dependencies, so the versions on trial are put back."""
    set_writable(environment, True)
    versions = subprocess.check_output([sys.executable, "-m", "uv", "pip", "freeze", "--python", environment])
    into = (*UV, "pip", "install", "--link-mode=copy", "--python", environment)
    call(*into, "--group=test", cwd=clone)
    call(*into, "--no-deps", *(line for line in versions.decode().splitlines() if "==" in line))
    call(program("python", environment), "-m", "pytest", "--quiet", *paths, cwd=clone)


def main() -> None:
    """Run the chosen cases, and stop at the first that fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="only this one; may be repeated")
    parser.add_argument("--oldest", default="3.11", help="the oldest Python: a version, or the path of a program")
    parser.add_argument("--newest", default="3.13", help="the newest Python")
    parser.add_argument("--tests", nargs="*", metavar="PATH", help="also run all tests, or these, on each install")
    chosen = parser.parse_args()
    for name in chosen.case or CASES:
        case, folder = CASES[name], Path(tempfile.mkdtemp(prefix="spacetime-install-"))
        clone, environment, work = folder / "clone", folder / "environment", folder / "work"
        print(f"{name}: {case}", flush=True)
        try:
            work.mkdir()
            call("git", "clone", "--quiet", ROOT, clone)
            install(case, chosen.newest if case.newest_python else chosen.oldest, clone, environment)
            shutil.rmtree(clone / "src")  # nothing may lean on the checkout
            set_writable(environment, False)
            try_out(environment, work)
            if chosen.tests is not None:
                run_tests(environment, clone, chosen.tests)
        finally:
            set_writable(folder, True)
            shutil.rmtree(folder, ignore_errors=True)
        print(f"{name}: works", flush=True)


if __name__ == "__main__":
    main()
