"""Turning what libraries raise about a file into one sentence that names it."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_spacetime.core.arguments import wrong_type
from napari_spacetime.errors import Cancelled, SpacetimeError

_NAMES_SHOWN = 3


def as_path(path: object) -> Path:
    """Check a path that a user gave, and make it absolute, with "~" expanded."""
    if not isinstance(path, str | os.PathLike):
        raise SpacetimeError(wrong_type("path", "a path", path))
    return Path(path).expanduser().absolute()


def cut_short(path: Path, evidence: str) -> SpacetimeError:
    """The error for a file whose end is missing. `evidence` is a clause that says how it shows."""
    return SpacetimeError(f"{path.name} is cut short: {evidence}; copy it again, or let the recording finish.")


def name_some(names: Sequence[object]) -> str:
    """List the first few names, and count the rest: "a, b, c and 2 more"."""
    shown = ", ".join(map(str, names[:_NAMES_SHOWN]))
    return shown + f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure as a fault of the file: on damaged input, decoders raise every kind of exception."""
    try:
        yield
    except (SpacetimeError, Cancelled, MemoryError):
        raise
    except FileNotFoundError as error:
        raise SpacetimeError(f"There is no file or folder {error.filename or path}.") from error
    except PermissionError as error:
        raise SpacetimeError(f"You have no permission to read {path}.") from error
    except Exception as error:
        raise SpacetimeError(f"{path.name} is damaged, incomplete or of another format ({_reason(error)}).") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the operating system's refusals."""
    try:
        yield
    except OSError as error:
        # NumPy reports a short write with no error number.
        full = error.errno in (errno.ENOSPC, errno.EDQUOT) or (not error.errno and "requested and" in str(error))
        reason = "the disk is full" if full else _reason(error)
        raise SpacetimeError(f"Could not write {path}: {reason}.") from error


def _reason(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.splitlines()[0].rstrip(".")[:160]
