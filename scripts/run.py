"""Set up everything that a job needs, then run it. Needs only Python 3.11 or newer.

Python packages go into .venv beside this folder. On Debian and Ubuntu, missing system libraries come from apt.
"""

from __future__ import annotations  # so that an older Python gets as far as the message about its version

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
LINUX = sys.platform == "linux"

_XCB = "cursor0 icccm4 image0 keysyms1 randr0 render-util0 shape0 xfixes0 xinerama0 xinput0"
QT_LIBRARIES = [
    *("libgl1", "libegl1", "libgl1-mesa-dri", "libglx-mesa0", "libglib2.0-0", "libdbus-1-3"),
    *("libfontconfig1", "fonts-dejavu-core", "libxkbcommon-x11-0"),
    *(f"libxcb-{name}" for name in _XCB.split()),
]
VIRTUAL_DISPLAY = ["xvfb", "xauth", "xdotool"]
TORCH = "torch==2.13.0"
"""The release that Grouping's network was fitted with."""


def call(*command: str | Path, **options: object) -> None:
    """Run a command, and stop with its status if it fails."""
    status = subprocess.run([str(part) for part in command], check=False, **options).returncode
    if status:
        sys.exit(status)


def program(name: str, environment: Path = ENVIRONMENT) -> Path:
    """A program of a virtual environment."""
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def install_system_packages(packages: list[str]) -> None:
    """Install those of `packages` that are missing. Systems without apt have to bring their own."""
    if not (LINUX and shutil.which("apt-get")):
        return
    query = ["dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package} ${Provides}\n"]
    rows = [row.replace(",", " ").split() for row in subprocess.check_output(query, text=True).splitlines()]
    present = {name for status, *names in rows if status == "installed" for name in names}
    missing = [name for name in packages if name not in present]
    if not missing:
        return
    print("Installing system packages:", *missing, flush=True)
    if os.geteuid() and not shutil.which("sudo"):
        sys.exit(f"Ask an administrator to run: apt-get install {' '.join(missing)}")
    apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=False)  # one broken third-party source need not stop the install
    call(*apt, "-o", "DPkg::Lock::Timeout=120", "install", "--yes", "--no-install-recommends", *missing)


def install_python_packages(*groups: str, extras: str = "pyqt6") -> None:
    """Bring .venv up to date with the project, its `extras` and the dependency `groups` of pyproject.toml."""
    if not program("python").exists():
        print(f"Setting up {ENVIRONMENT}; this takes a minute or two, once.", flush=True)
        if importlib.util.find_spec("ensurepip") is None:  # Debian packages it apart
            install_system_packages([f"python3.{sys.version_info.minor}-venv"])
        venv.create(ENVIRONMENT, clear=True, symlinks=os.name != "nt")
    if not program("uv").exists():
        call(program("python"), "-m", "ensurepip", stdout=subprocess.DEVNULL)
        call(program("python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv>=0.7")
    wanted = ["--compile-bytecode", "--editable", f".[{extras}]", *(f"--group={group}" for group in groups)]
    call(program("uv"), "pip", "install", "--quiet", "--python", program("python"), *wanted, cwd=ROOT)


def on_virtual_display() -> list[str]:
    """What to put before a command so that its windows open out of sight. napari needs real OpenGL, not 'offscreen'."""
    if not LINUX:
        return []
    install_system_packages(QT_LIBRARIES + VIRTUAL_DISPLAY)
    if not shutil.which("xvfb-run"):
        sys.exit("This needs xvfb-run: install Xvfb, Mesa and Qt's xcb libraries with your package manager.")
    return ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1200x24", "env", "QT_QPA_PLATFORM=xcb"]


def demo(arguments: list[str]) -> None:
    """Open napari on a sample with its results; with no display, write the results and a picture."""
    if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        install_system_packages(QT_LIBRARIES)
    install_python_packages()
    call(program("napari-spacetime"), "demo", *arguments)


def test(arguments: list[str]) -> None:
    """Run the tests. Arguments go to pytest."""
    install_python_packages("test")
    call(*on_virtual_display(), program("python"), "-m", "pytest", *arguments, cwd=ROOT)


def install_torch() -> None:
    """Have pip install PyTorch, unless it is there. Unlike uv, pip takes a small CPU build where one is configured."""
    install_python_packages()
    if subprocess.run([program("uv"), "pip", "show", "--quiet", "--python", program("python"), "torch"]).returncode:
        call(program("python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", TORCH)


def torch(arguments: list[str]) -> None:
    """Run the tests that need PyTorch: SAM 2, and a tiny fit. Arguments go to pytest."""
    install_torch()
    install_python_packages("test", "fit", extras="pyqt6,sam")
    call(*on_virtual_display(), program("python"), "-m", "pytest", "tests/torch", *arguments, cwd=ROOT)


def lint(arguments: list[str]) -> None:
    """Check style, types and the direction of imports."""
    install_python_packages("lint")
    checks = (["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports"], ["mypy"])
    sys.exit(max(subprocess.call([program(name), *options], cwd=ROOT) != 0 for name, *options in checks))


def docs(arguments: list[str]) -> None:
    """Build the manual into site/, or run another mkdocs command, such as 'serve'."""
    install_python_packages("docs")
    call(program("mkdocs"), *(arguments or ["build", "--strict"]), cwd=ROOT)


def pictures(arguments: list[str]) -> None:
    """Draw the manual's pictures again: all, or those named."""
    install_python_packages()
    call(*on_virtual_display(), program("python"), "-m", "scripts.pictures", *arguments, cwd=ROOT)


def benchmark(arguments: list[str]) -> None:
    """Time every feature beside its peers, and write the tables of docs/benchmarks.md."""
    install_python_packages("benchmark")
    call(*on_virtual_display(), program("python"), "-m", "benchmarks", *arguments, cwd=ROOT)


def fit(arguments: list[str]) -> None:
    """Fit Grouping's network to generated scenes and a folder of labelled clips, and write its card."""
    install_torch()
    install_python_packages("fit")
    call(program("python"), "-m", "scripts.fit_grouping", *arguments, cwd=ROOT)


def installs(arguments: list[str]) -> None:
    """Try a wheel and a git install, old and new Python, both Qt bindings and the oldest dependencies."""
    install_python_packages()
    call(*on_virtual_display(), program("python"), "-m", "scripts.check_installs", *arguments, cwd=ROOT)


def setup(arguments: list[str]) -> None:
    """Install all that test, torch, lint and docs need, and run nothing."""
    install_system_packages(QT_LIBRARIES + VIRTUAL_DISPLAY)
    install_torch()
    install_python_packages("test", "fit", "lint", "docs", extras="pyqt6,sam")


def main() -> None:
    """Run the job named on the command line."""
    jobs = {job.__name__: job for job in (demo, test, torch, lint, docs, pictures, benchmark, fit, installs, setup)}
    listing = "\n".join(f"  {name:10} {job.__doc__}" for name, job in jobs.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"jobs:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=jobs, metavar="JOB")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the job")
    chosen = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"napari needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    try:
        jobs[chosen.job](chosen.arguments)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
