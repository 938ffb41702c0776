"""The folder in which unsaved annotations outlive their process."""

import os
import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from napari_spacetime.annotation.ledger import Ledger, connect, read_notes
from napari_spacetime.core.arguments import public
from napari_spacetime.errors import SpacetimeError

_SUFFIX = ".annotation"


@dataclass(frozen=True)
class Unsaved:
    """An annotation that was left unsaved. `Annotation.recover(unsaved.path)` carries on with it."""

    path: Path
    name: str
    shape: tuple[int, int, int]
    clip_path: str | None
    modified: datetime

    def discard(self) -> None:
        """Delete it for good."""
        for leftover in (self.path, self.path.with_name(f"{self.path.name}-wal")):
            leftover.unlink(missing_ok=True)


def recovery_folder() -> Path:
    """`NAPARI_SPACETIME_RECOVERY`, or a folder among the user's application data, which a restart does not clear."""
    from platformdirs import user_data_path

    return Path(os.environ.get("NAPARI_SPACETIME_RECOVERY") or user_data_path("napari-spacetime") / "recovery")


def new_recovery_file() -> Path:
    """An unused path in the recovery folder."""
    folder = recovery_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SpacetimeError(
            f"The recovery folder {folder} cannot be made ({error.strerror}); set NAPARI_SPACETIME_RECOVERY to another."
        ) from error
    return folder / f"{uuid.uuid4().hex}{_SUFFIX}"


def reopen(path: Path) -> Ledger:
    """The ledger in a recovery file."""
    if not path.is_file():
        raise SpacetimeError(f"There is no recovery file {path}.")
    try:
        connection = connect(path)
        try:
            return Ledger(connection, path)
        except BaseException:
            connection.close()
            raise
    except (sqlite3.Error, KeyError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise SpacetimeError("That annotation is open in another window or script.") from error
        raise SpacetimeError(f"{path} is not a readable recovery file: {error}.") from error


@public
def unsaved_annotations() -> list[Unsaved]:
    """List the annotations that a crash, a closed window or a deleted layer left unsaved.

    Returns
    -------
    list
        Newest first. Each has a `name`, the time when it was `modified`, and a `path` for `Annotation.recover`.

    Examples
    --------
    >>> annotation = st.Annotation.empty(np.zeros((2, 8, 8))).protect()
    >>> annotation.name_label(1, "cell")
    >>> annotation.release()
    >>> st.Annotation.recover(unsaved_annotations()[0].path).labels.shape
    (2, 8, 8)
    """
    found = []
    for path in recovery_folder().glob(f"*{_SUFFIX}"):
        try:
            with closing(connect(path)) as connection:
                notes = read_notes(connection)
            header, modified = notes["header"], datetime.fromtimestamp(notes["modified"])
        except (sqlite3.Error, KeyError):  # locked, because it is still open somewhere
            continue
        left = Unsaved(path, header["name"], tuple(header["shape"]), header["clip_path"], modified)
        if notes["unsaved"]:
            found.append(left)
        else:
            left.discard()
    return sorted(found, key=lambda left: left.modified, reverse=True)
