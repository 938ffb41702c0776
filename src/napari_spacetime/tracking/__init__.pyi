from .result import Tracks as Tracks
from .run import track as track
