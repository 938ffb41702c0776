"""How much a candidate looks like an object, and how much is enough.

The thresholds were set by eye, on generated scenes and on the real clips that the method's page lists.
"""

import math
from dataclasses import dataclass

_THIN = 0.3
"""A mask with a smaller `thick` share may be an edge of the scene that shifted or blurred."""
_THIN_CONTRAST, _THIN_NOVELTY, _THIN_FOREIGN = 4.0, 0.45, 0.3
"""Such a mask needs this `contrast`, and either a clearly new outline or this share of `foreign` colour."""
_LEAST_AT_REST, _LEAST_STEADY, _LEAST_CLOSED = 0.55, 0.4, 0.33
"""No other evidence makes up for less than these."""
_LEAST_NOVELTY, _LEAST_NOVELTY_BETWEEN = -0.06, -0.2
"""With less, it may well be the background itself. That is less likely if its place was seen before and after."""
_USUAL_CONTRAST, _FULL_CONTRAST, _PER_CONTRAST = 3.0, 8.0, 0.06
"""Contrast adds to the score from the first value to the second, at this rate."""
_PASS = 1.9
"""The score that an object needs. Perfect evidence scores a little over 4."""
_ON_ANOTHER = 0.25
"""It needs so much more where an object has been found already: more often, a part of that one moved."""
_SMALL, _IF_SMALL = 5.0, 0.35
"""It needs so much more under this `size`, since a few pixels hold still by chance."""
_LONE_STATES, _PER_DOUBLING, _MOST_DOUBLINGS = 3, 0.55, 2
"""It needs so much more for each doubling of `states`: at a busy place, some of it is bound to look right."""
_GLOW_AT_REST, _GLOW_CONTRAST = 0.7, 1.5
"""A glow has no outline to be judged by, so it needs this product of `at_rest` and `steady`, and this `contrast`."""
_NOTABLE_AT_REST, _NOTABLE_SIZE, _NOTABLE_CLOSED = 0.7, 10.0, 0.5
"""What is no object is reported from these values on. Less is the still part of something that moves."""
_IN_THE_WAY = 0.1
"""The novelty from which what is no object is still kept out of the background."""
_FRAMED, _FRAMED_NOVELTY = 0.85, 0.3
"""With this `framed` share and less novelty than this, it fills a frame of the scene, as a picture on a screen does."""
_WORSE, _SHRINKS, _SHRINKS_IF_BETTER = 0.2, 0.6, 0.3
"""A second outline may lose this much of `closed` plus `novel`, and shrink to this share; more if it gains as much."""


@dataclass(frozen=True)
class Evidence:
    """Measurements of a candidate's mask."""

    at_rest: float
    """The share of the mask whose signatures vouch for it; low for the still parts of something that moves."""
    steady: float
    """The share of its stay for which its pixels show it, where nothing else at rest hides them."""
    closed: float
    """The share of the outline that is an edge."""
    novel: float
    """From -1 to 1, how much more of an edge the outline is with it than without."""
    framed: float
    """The share of the outline that stands out as an edge even without it."""
    contrast: float
    """Its typical difference from what lies behind it, in tolerances."""
    foreign: float
    """The share of the mask whose colour is not found nearby behind it."""
    states: float
    """How many stable intervals its pixels have in the whole shot: 3 for a thing that comes and goes on its own."""
    between: bool
    """Whether the shot shows its place both before and after its stay."""
    thick: float
    """The share of the mask that is over two pixels from the outline."""
    size: float
    """Its area, in units of the least."""

    def is_object(self, on_another: bool, glows: bool) -> bool:
        """Whether it is an object. It may lie `on_another` that was found before, and `glows` may count as objects."""
        if self.thick < _THIN:
            new = self.novel >= _THIN_NOVELTY or self.foreign >= _THIN_FOREIGN
            if on_another or self.contrast < _THIN_CONTRAST or not new:
                return False
        elif glows and not on_another and self.at_rest * self.steady > _GLOW_AT_REST and self.contrast > _GLOW_CONTRAST:
            return self.novel >= _LEAST_NOVELTY_BETWEEN
        if self.at_rest < _LEAST_AT_REST or self.steady < _LEAST_STEADY or self.closed < _LEAST_CLOSED:
            return False
        if self.novel < (_LEAST_NOVELTY_BETWEEN if self.between else _LEAST_NOVELTY):
            return False
        score = 2 * self.at_rest * self.steady + self.closed + self.novel
        score += _PER_CONTRAST * (min(self.contrast, _FULL_CONTRAST) - _USUAL_CONTRAST)
        doublings = min(math.log2(max(self.states / _LONE_STATES, 1)), _MOST_DOUBLINGS)
        return score > _PASS + _ON_ANOTHER * on_another + _IF_SMALL * (self.size < _SMALL) + _PER_DOUBLING * doublings

    @property
    def is_notable(self) -> bool:
        """Whether it is large and still enough to be reported if it is no object."""
        return self.at_rest > _NOTABLE_AT_REST and self.size > _NOTABLE_SIZE and self.closed > _NOTABLE_CLOSED

    @property
    def is_in_the_way(self) -> bool:
        """Whether it hides the background, even if it is no object."""
        return self.novel > _IN_THE_WAY

    @property
    def fills_a_frame(self) -> bool:
        """Whether its outline belongs to the scene."""
        return self.framed > _FRAMED and self.novel < _FRAMED_NOVELTY

    def is_as_good_as(self, old: "Evidence") -> bool:
        """Whether this outline of an object may replace an `old` one."""
        loss = old.closed + old.novel - self.closed - self.novel
        return loss < _WORSE and self.size > (_SHRINKS_IF_BETTER if loss < -_WORSE else _SHRINKS) * old.size
