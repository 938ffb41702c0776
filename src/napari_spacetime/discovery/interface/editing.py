"""Corrections of a discovery."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from napari_spacetime.discovery.interface.queries import Queries
from napari_spacetime.discovery.model import corrections


class Editing(Queries):
    """Methods that return a corrected discovery, and leave this one as it is."""

    def with_mask(self, label: int, mask: np.ndarray) -> Self:
        """Give an object another whole mask. Added pixels lie behind the other objects there.

        Parameters
        ----------
        label : int
            The object.
        mask : (y, x) array of bool
            Its new mask.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).with_mask(1, np.eye(48, 64)).objects.area.tolist()
        [48.0]
        """
        return replace(self, _model=corrections.with_mask(self._model, label, mask, self._frames))

    def add(self, mask: np.ndarray, stays: Sequence[tuple[int, int]] | int) -> Self:
        """Add an object that was missed. It lies in front of the others, and gets the next label.

        Parameters
        ----------
        mask : (y, x) array of bool
            Its whole mask.
        stays : sequence of (int, int), or int
            The (start, stop) ranges of frames in which it is present. Given one frame that shows it, its stay runs for
            as long as the mask looks the same.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:14, 20:24] = 200  # smaller than `min_area`
        >>> st.discover(clip, fps=1).add(clip[30] > 0, 30).stays.values.tolist()
        [[1, 20, 45]]
        """
        if isinstance(stays, int | np.integer):
            frame, samples = self._frame(stays), self._samples
            stays = [
                (frame, frame + 1) if samples is None else corrections.stay_around(self._model, mask, frame, samples)
            ]
        return replace(self, _model=corrections.add(self._model, mask, stays, self._frames))

    def with_stays(self, label: int, stays: Sequence[tuple[int, int]]) -> Self:
        """Set when an object is present.

        Parameters
        ----------
        label : int
            The object.
        stays : sequence of (int, int)
            Ranges of frames as (start, stop), counted as in `present`.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).with_stays(1, [(10, 60)]).events.frame.tolist()
        [10]
        """
        return replace(self, _model=corrections.with_stays(self._model, label, stays))

    def move_event(self, row: int, frame: int) -> Self:
        """Move an arrival or a departure to another frame.

        Parameters
        ----------
        row : int
            Its row in `events`.
        frame : int
            The new frame, counted as in that table.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).move_event(0, 18).events.frame.tolist()
        [18, 45]
        """
        return replace(self, _model=corrections.move_event(self._model, row, frame, self.geometry.origin[0]))

    def merge(self, labels: Iterable[int]) -> Self:
        """Make several objects one, which is there whenever any was. Later labels move up.

        Parameters
        ----------
        labels : iterable of int
            Two objects or more.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> clip[30:50, 34:46, 4:18] = 120
        >>> st.discover(clip, fps=2).merge([1, 2]).stays.values.tolist()
        [[1, 20, 50]]
        """
        return replace(self, _model=corrections.merge(self._model, labels))

    def delete(self, labels: int | Iterable[int]) -> Self:
        """Remove objects, whose pixels become foreground. Later labels move up.

        Parameters
        ----------
        labels : int or iterable of int
            The objects.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> bool(st.discover(clip, fps=2).delete(1).foreground[30, 20, 30])
        True
        """
        return replace(self, _model=corrections.delete(self._model, labels))
