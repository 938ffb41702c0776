"""A result that is just its record, to test the store apart from the tools."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.result import Array, Record, Result


@dataclass
class Plain(Result):
    record: Record
    kind = "plain"

    def to_record(self):
        return self.record

    @classmethod
    def from_record(cls, record):
        return cls(record)

    @property
    def labels(self):
        return self.record.arrays["labels"].data


def labelled(labels):
    return Plain(Record("plain", Geometry(), {"labels": Array(labels, "tyx", labels=True)}))


def noise(seed, shape=(70, 16, 20)):
    return np.random.default_rng(seed).integers(0, 60000, shape).astype(np.uint16)
