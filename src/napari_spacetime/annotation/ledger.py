"""Where an annotation lives: compressed frames in an SQLite file, changed in undoable transactions.

One mechanism gives three guarantees. Frames are on disk, so memory does not grow with the clip. A step is a
transaction, so one that fails, is cancelled or is killed leaves no trace. And the working file is the recovery file.
"""

import itertools
import json
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from napari_spacetime.errors import SpacetimeError

MAX_STEPS = 500
"""Steps that can be undone."""

_SCHEMA = """
CREATE TABLE frames (t INTEGER PRIMARY KEY, labels TEXT, drawn TEXT, runs BLOB, confidence TEXT);
CREATE TABLE history
    (step INTEGER, t INTEGER, labels TEXT, drawn TEXT, runs BLOB, confidence TEXT, PRIMARY KEY (step, t));
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
"""
_BLANK = ("[]", "[]", None, "{}")
_COLUMNS = "labels, drawn, runs, confidence"


class FrameLabels(NamedTuple):
    """The labels in a frame, and those among them that the user placed there directly."""

    labels: frozenset[int] = frozenset()
    drawn: frozenset[int] = frozenset()
    confidence: Mapping[int, float] = MappingProxyType({})
    """From 0 to 1, for each label that Follow placed here, and 0 for one that it lost here."""


@dataclass
class _Step:
    number: int
    name: str
    state: dict[str, Any]
    """The state on the other side of this step: before it while it is done, after it while it is undone."""


def decode(runs: bytes | None, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """The frame that a ledger stored as `runs`."""
    if runs is None:
        return np.zeros(shape, dtype)
    values, lengths = np.frombuffer(zlib.decompress(runs), "<u4").reshape(2, -1)
    return np.repeat(values.astype(dtype), lengths).reshape(shape)


def _encode(frame: np.ndarray) -> tuple[bytes | None, frozenset[int]]:
    flat = frame.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    labels = frozenset(np.unique(flat[starts]).tolist()) - {0}
    runs = np.array([flat[starts], np.diff(starts, append=flat.size)], "<u4")
    return (zlib.compress(runs.tobytes(), 1) if labels else None), labels


def connect(path: Path | None) -> sqlite3.Connection:
    """Open `path`, locked until it is closed or the process ends. None gives a file that SQLite deletes itself."""
    connection = sqlite3.connect(path or "", timeout=0, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript(
            "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; BEGIN EXCLUSIVE; COMMIT"
        )
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def read_notes(connection: sqlite3.Connection) -> dict[str, Any]:
    """A ledger's `header`, `state`, `unsaved` flag and the time at which it was `modified`."""
    return {name: json.loads(value) for name, value in connection.execute("SELECT name, value FROM notes")}


def _close(connection: sqlite3.Connection, path: Path | None) -> None:
    keep = path is None or read_notes(connection)["unsaved"]
    connection.close()
    if path and not keep:
        path.unlink(missing_ok=True)


class Ledger:
    """Frames and a JSON `state`. Any thread may read; one at a time may be in a step."""

    def __init__(self, connection: sqlite3.Connection, path: Path | None = None) -> None:
        notes = read_notes(connection)
        if "confidence" not in [column[1] for column in connection.execute("PRAGMA table_info(frames)")]:
            add = "ALTER TABLE {} ADD COLUMN confidence TEXT DEFAULT '{{}}';"  # to a recovery file of format version 1
            connection.executescript(f"BEGIN; {add.format('frames')} {add.format('history')} COMMIT")
        self.header: dict[str, Any] = notes["header"]
        self.state: dict[str, Any] = notes["state"]
        self.revisions: list[str] = notes.get("revisions", [])
        """The stored versions that a recovered annotation may replace."""
        self.shape: tuple[int, int, int] = tuple(self.header["shape"])
        self.dtype = np.dtype(self.header["dtype"])
        self.top = 2 ** (8 * self.dtype.itemsize) - 1
        """The highest label that fits."""
        self.listeners: list[Callable[[], None]] = []
        """Called after each finished or failed step, undo and redo, on the thread that made it."""
        self._lock, self._turn = threading.RLock(), threading.RLock()
        self._adopt(connection, path)
        self._numbers = itertools.count(1)
        self._current: _Step | None = None
        self._open: _Step | None = None
        self._done: list[_Step] = []
        self._undone: list[_Step] = []
        self._oldest, self._saved = 0, -1 if notes["unsaved"] else 0
        self._load_contents()
        self._run("DELETE FROM history")

    @classmethod
    def create(cls, header: dict[str, Any], state: dict[str, Any]) -> "Ledger":
        """An empty ledger in a temporary file. `header` holds `shape` and `dtype`."""
        connection = connect(None)
        connection.executescript(_SCHEMA)
        notes = {"header": header, "state": state, "unsaved": False, "modified": time.time()}
        connection.executemany("INSERT INTO notes VALUES (?, ?)", [(k, json.dumps(v)) for k, v in notes.items()])
        return cls(connection)

    def _adopt(self, connection: sqlite3.Connection, path: Path | None) -> None:
        self._connection, self.path = connection, path
        self._close = weakref.finalize(self, _close, connection, path)

    def move(self, path: Path | None) -> None:
        """Carry on in another file. The old one stays behind only if it holds unsaved work."""
        with self._exclusive(), self._lock:
            target = connect(path)
            self._connection.backup(target)
            self._close()
            self._adopt(target, path)

    def close(self) -> None:
        """Let go of the file, which stays only if it holds unsaved work."""
        self._close()

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    def _load_contents(self) -> None:
        rows = self._run("SELECT t, labels, drawn, confidence FROM frames")
        self._contents = {
            t: FrameLabels(
                frozenset(json.loads(a)), frozenset(json.loads(b)), {int(k): v for k, v in json.loads(c).items()}
            )
            for t, a, b, c in rows
        }

    def _row(self, t: int) -> tuple[Any, ...]:
        return next(iter(self._run(f"SELECT {_COLUMNS} FROM frames WHERE t = ?", t)), _BLANK)

    def contents(self, t: int) -> FrameLabels:
        """What frame `t` holds, without reading it."""
        return self._contents.get(t, FrameLabels())

    def read(self, t: int) -> np.ndarray:
        """A copy of frame `t`."""
        return decode(self._row(t)[2], self.shape[1:], self.dtype)

    def checksum(self, t: int) -> int:
        """A number that changes with the pixels of frame `t`."""
        return zlib.crc32(self._row(t)[2] or b"")

    def write(
        self, t: int, frame: np.ndarray, drawn: Iterable[int] | None, confidence: Mapping[int, float] | None = None
    ) -> bool:
        """In a step, replace frame `t` and which of its labels are drawn (None: all). True if pixels changed.

        Without a new `confidence`, the old one stays for labels that are neither drawn nor removed.
        """
        assert self._current is not None
        runs, labels = _encode(frame)
        before, drawn = self.contents(t), labels if drawn is None else labels.intersection(drawn)
        if confidence is None:
            confidence = {k: v for k, v in before.confidence.items() if (k in labels) == (k in before.labels)}
        contents = FrameLabels(labels, drawn, {k: round(v, 2) for k, v in sorted(confidence.items()) if k not in drawn})
        old = self._row(t)
        new = (json.dumps(sorted(labels)), json.dumps(sorted(drawn)), runs, json.dumps(contents.confidence))
        if new != old:
            self._run("INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?, ?)", self._current.number, t, *old)
            self._run("REPLACE INTO frames VALUES (?, ?, ?, ?, ?)", t, *new)
            self._contents[t] = contents
        return new[2] != old[2]

    def snapshot(self) -> tuple[dict[int, bytes | None], int]:
        """The compressed frames as they are now, and the version to pass to `mark_saved`."""
        with self._exclusive():
            self._open = None
            return dict(self._run("SELECT t, runs FROM frames")), self.version

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        if not self._turn.acquire(blocking=False):
            raise SpacetimeError("The annotation is being changed by another operation; wait for it or cancel it.")
        try:
            yield
        except sqlite3.OperationalError as error:
            raise SpacetimeError(f"The annotation's working file cannot be written: {error}.") from error
        finally:
            self._turn.release()

    @contextmanager
    def _transaction(self, quiet: bool = False) -> Iterator[None]:
        with self._exclusive():
            before = self.state, self._done[:], self._undone[:], self._oldest
            self._run("BEGIN")
            try:
                yield
                if self.state is not before[0]:
                    self.note("state", self.state)
                self.note("unsaved", self.unsaved)
                self.note("modified", time.time())
                self._run("COMMIT")
            except BaseException:
                with self._lock:
                    self._connection.rollback()
                self.state, self._done, self._undone, self._oldest = before
                self._load_contents()
                raise
            finally:
                if not quiet:
                    self._notify()

    def update(self, **changes: Any) -> None:
        """In a step, change these entries of the `state`."""
        self.state = self.state | changes

    def note(self, name: str, value: Any) -> None:
        """Keep a value in the file, outside the undo history."""
        self._run("REPLACE INTO notes VALUES (?, ?)", name, json.dumps(value))

    def _notify(self) -> None:
        for listener in self.listeners[:]:
            listener()

    @contextmanager
    def step(self, name: str, *, extend: bool = False) -> Iterator[None]:
        """Make all that is written, and any new `state` assigned, one undo step. Steps inside it are part of it.

        Consecutive steps that `extend` become one, until `end_step`: the dabs of a brush stroke.
        """
        with self._exclusive():
            if self._current is not None:
                yield
                return
            step = self._open if extend and self._open else _Step(next(self._numbers), name, self.state)
            with self._transaction(quiet=extend):
                self._current = step
                try:
                    yield
                finally:
                    self._current = None
                wrote = self._run("SELECT 1 FROM history WHERE step = ? LIMIT 1", step.number)
                if step is not self._open and (wrote or self.state != step.state):
                    self._push(step)
            self._open = step if extend and self._done and self._done[-1] is step else None

    def _push(self, step: _Step) -> None:
        dropped, self._undone = self._undone, []
        self._done.append(step)
        if len(self._done) > MAX_STEPS:
            dropped.append(self._done.pop(0))
            self._oldest = dropped[-1].number
        for old in dropped:
            self._run("DELETE FROM history WHERE step = ?", old.number)

    def end_step(self) -> None:
        """Stop extending the last step."""
        if self._open is not None:
            self._open = None
            self._notify()

    def turn(self, *, back: bool) -> str | None:
        """Undo or redo one step, and return its name; None if there is none."""
        with self._transaction():
            self._open = None
            source, target = (self._done, self._undone) if back else (self._undone, self._done)
            if not source:
                return None
            step = source.pop()
            for (t,) in self._run("SELECT t FROM history WHERE step = ?", step.number):
                (other,) = self._run(f"SELECT {_COLUMNS} FROM history WHERE step = ? AND t = ?", step.number, t)
                self._run("REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?)", step.number, t, *self._row(t))
                self._run("REPLACE INTO frames VALUES (?, ?, ?, ?, ?)", t, *other)
            target.append(_Step(step.number, step.name, self.state))
            self.state = step.state
            self._load_contents()
        return step.name

    def restart(self, **header: Any) -> "Ledger":
        """Hand the file to a new ledger that has nothing to undo or to save, and these changes to the header."""
        self.note("header", self.header | header)
        self.note("unsaved", False)
        self._close.detach()
        return Ledger(self._connection, self.path)

    @property
    def version(self) -> int:
        """A number that is the same only for the same point in the history."""
        return self._done[-1].number if self._done else self._oldest

    @property
    def unsaved(self) -> bool:
        """Whether the present differs from what was last saved."""
        return self.version != self._saved

    def mark_saved(self, version: int) -> None:
        """Note that `version` is safe elsewhere."""
        self._saved = version
        self.note("unsaved", self.unsaved)
        self._notify()
