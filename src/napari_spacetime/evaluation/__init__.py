"""Scoring results against ground truth (Derpanis and Wildes 2009, section 3.2)."""

from napari_spacetime.evaluation.boundaries import MATCHED, MISSED, RADIUS, SPURIOUS, BoundaryScores
from napari_spacetime.evaluation.labelling import Labelling
from napari_spacetime.evaluation.run import boundary_scores, score
from napari_spacetime.evaluation.scores import Scores
from napari_spacetime.evaluation.tuning import bandwidth_curves, granularity_curve

__all__ = [
    "MATCHED",
    "MISSED",
    "RADIUS",
    "SPURIOUS",
    "BoundaryScores",
    "Labelling",
    "Scores",
    "bandwidth_curves",
    "boundary_scores",
    "granularity_curve",
    "score",
]
