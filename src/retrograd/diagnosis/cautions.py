"""Decides which of the places where a run dropped a derivative are worth a caution, and words them.

Note [Cautions]. A caution must be rare enough to be read. So a kink or a shortcut counts only if
it is not met at arguments nearby, and the gradient there differs: two things that tie may be equal
everywhere, kinks may cancel, and a shortcut may be a Taylor series. What merely drops a derivative,
as every comparison does, counts only if nothing of an argument gets through to the result.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from retrograd.diagnosis.names import listing
from retrograd.language.position import NOWHERE, Position

TINY = 1e-6  # the largest threshold under which a branch is taken for a shortcut
LOOSEST_TOLERANCE = 1e-2  # a loop that runs until something is smaller is a solver, not a march
_NEAR, _NEAR_THRESHOLD, _FARTHER = 1e-6, 3e-3, 8  # the last is a ratio
_MOST_DROPS = 3


class Way(Enum):
    """How a derivative is lost."""

    INTEGER = (
        "a value that depends on {} becomes a whole number, which has no derivative;"
        " keep it in floats, or interpolate"
    )
    STEPS = (
        "the number of trips depends on {}, and has no derivative;"
        " interpolate to the moment at which the test changes"
    )
    EQUAL = (
        "a value that depends on {} is tested for equality, and is equal: the derivative is that of"
        " the shortcut, and differs from the one nearby; take the general path there too"
    )
    THRESHOLD = (
        "a value that depends on {} is under a tiny threshold: the derivative is that of the"
        " shortcut, and differs from the one nearby; keep the first-order terms in it"
    )
    KINK = (
        "a value that depends on {} is exactly at a kink, where the slopes on the two sides differ;"
        " start slightly away from it, or smooth it"
    )
    LOGARITHM = (
        "a value that depends on {} is zero under a logarithm, which loses its slope;"
        " start slightly away from zero, or multiply in place of adding logarithms"
    )
    COMPARED = "what depends on {} is only compared here, and a comparison has no derivative"
    INDEX = "what depends on {} becomes a whole number here, which has no derivative"
    PASSED_OVER = "what depends on {} is passed over here: another value is chosen"
    ZERO_FACTOR = "what depends on {} is multiplied by zero here"
    UNDERFLOW = "what depends on {} underflows to zero here"
    STOPPED = "what depends on {} meets stop_gradient here"
    UNREACHED = "nothing of {} reaches the result, for these arguments"


# In both, the more telling come first.
_AT_A_POINT = Way.EQUAL, Way.THRESHOLD, Way.KINK, Way.LOGARITHM
DROPS = Way.STOPPED, Way.UNDERFLOW, Way.PASSED_OVER, Way.INDEX, Way.ZERO_FACTOR, Way.COMPARED


class Loss(NamedTuple):
    at: Position
    way: Way
    inputs: frozenset[int]  # by position among the floats that are differentiated by


@dataclass(frozen=True, slots=True, order=True)
class Caution(Position):
    """Where these arguments lost a derivative."""

    reason: str


@dataclass(frozen=True, slots=True)
class Point:
    """The floats that are differentiated by, and the gradient there and nearby."""

    definition: Position
    names: Sequence[str]
    values: Sequence[Any]
    gradient: Sequence[Any]
    gradient_at: Callable[[Sequence[Any]], Sequence[Any]]
    # The losses in a run, and the inputs that reach its result.
    watched_at: Callable[[Sequence[Any]], tuple[Iterable[Loss], frozenset[int]]]


def flat_inputs(gradient: Sequence[Any]) -> frozenset[int]:
    """The inputs by which the gradient is all zeros."""
    return frozenset(k for k, each in enumerate(gradient) if np.size(each) and not np.any(each))


def judge(point: Point) -> list[Caution]:
    """See Note [Cautions]."""
    losses, reached = point.watched_at(point.values)
    merged: dict[tuple[Position, Way], frozenset[int]] = defaultdict(frozenset)
    for at, way, inputs in losses:
        merged[at, way] |= inputs
    found = [Loss(*key, inputs) for key, inputs in merged.items() if key[0] != NOWHERE]
    kept = [loss for loss in found if loss.way in (Way.INTEGER, Way.STEPS)]
    if special := [loss for way in _AT_A_POINT for loss in found if loss.way is way]:
        kept += _confirmed(point, special)
    if unreached := flat_inputs(point.gradient) - reached:
        unexplained = unreached.difference(*(loss.inputs for loss in kept))
        drops = (loss for way in DROPS for loss in found if loss.way is way)
        kept += _within(drops, unexplained)[:_MOST_DROPS]
    worded: dict[Position, Loss] = {}
    for loss in kept:
        worded.setdefault(loss.at, loss)
    last = [Loss(point.definition, Way.UNREACHED, unreached)] if unreached else []
    return [
        Caution(at.file, at.line, way.value.format(listing([point.names[k] for k in sorted(own)])))
        for at, way, own in (*worded.values(), *last)
    ]


def _within(losses: Iterable[Loss], inputs: frozenset[int]) -> list[Loss]:
    return [each._replace(inputs=each.inputs & inputs) for each in losses if each.inputs & inputs]


def _confirmed(point: Point, special: Sequence[Loss]) -> list[Loss]:
    precision = max(float(np.finfo(np.result_type(x)).eps) for x in point.values)
    is_wide = precision > TINY**2 or any(loss.way is Way.THRESHOLD for loss in special)
    near, random = _NEAR_THRESHOLD if is_wide else _NEAR, np.random.default_rng(0)
    direction = [_scale(x) * random.uniform(0.5, 1.5, np.shape(x)) for x in point.values]
    direction = [each * random.choice((-1, 1), np.shape(each)) for each in direction]

    def moved(step: float) -> list[Any]:
        pairs = zip(point.values, direction, strict=True)
        return [np.asarray(x + step * d, np.result_type(x))[()] for x, d in pairs]

    def jumping(step: float) -> Iterator[int]:
        """The inputs whose gradient changes about as much over this step as over a longer one."""
        short, long = (point.gradient_at(moved(step * times)) for times in (1, _FARTHER))
        for k, here in enumerate(point.gradient):
            rounding = precision**0.6 * np.max(np.abs(here), initial=0)
            allowed = np.maximum(np.abs(long[k] - here) * 3 / _FARTHER, rounding)
            if not np.all(np.abs(short[k] - here) <= allowed):
                yield k

    # The function may raise anything at the edge of its domain, and that is a special point too.
    with suppress(Exception), np.errstate(all="ignore"):
        usual = {(loss.at, loss.way) for loss in point.watched_at(moved(near))[0]}
        if special := [loss for loss in special if (loss.at, loss.way) not in usual]:
            return _within(special, frozenset([*jumping(near), *jumping(-near)]))
    return list(special)


def _scale(value: Any) -> float:
    largest = float(np.max(np.abs(value), initial=0))
    return largest if TINY < largest < np.inf else 1.0
