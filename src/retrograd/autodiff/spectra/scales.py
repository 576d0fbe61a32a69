"""Finds how far from zero a program's function of a spectrum's values is about linear.

Values of 1e-12 and 2e-12 are far apart to `log(w)`, and all but equal to `exp(w)` or to
`log(1 + w)`, whose differences they would leave to rounding. The scale is one for those, and zero
for the first. It is zero too wherever it depends on more than constants.
"""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from retrograd.autodiff.spectra.meetings import VALUE, Meetings, parts_of
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Value
from retrograd.ir.types import is_float

_OF_UNIT_SCALE = {ops.EXP, ops.EXP2, ops.EXPM1, ops.LOG1P, ops.ERF, ops.ERFC}
_OF_UNIT_SCALE |= {ops.SIN, ops.COS, ops.TAN, ops.ASIN, ops.ACOS, ops.ATAN}
_OF_UNIT_SCALE |= {ops.SINH, ops.COSH, ops.TANH, ops.ASINH, ops.ATANH}
_SINGULAR_AT_ZERO = {ops.LOG, ops.LOG2, ops.LOG10, ops.SQRT, ops.CBRT, ops.POW, ops.ABS}
_POLYNOMIAL = {ops.ADD, ops.SUB, ops.NEG, ops.MUL, ops.FMA, ops.CONVERT}


class _Near(NamedTuple):
    """A float where the values are zero, and about how fast it moves with them. NaN is unknown."""

    level: float = math.nan
    rate: float = math.nan


def scale_of(meetings: Meetings, code: Iterable[Op]) -> float:
    known: dict[Hashable, _Near] = {}
    scales = []

    def near(value: Value) -> _Near:
        if isinstance(value, Const):
            return _Near(value.value, 0)
        found = {known.get(place, _Near()) for place in meetings.places(value)}
        return found.pop() if len(found) == 1 else _Near()

    for op in code:
        if op in meetings.spectra:
            places = (place for value in parts_of(op)[0] for place in meetings.places(value))
            known.update(dict.fromkeys(places, _Near(0, 1)))
        elif not any(VALUE in meetings.makes(arg) for arg in op.args):
            continue
        elif op.code is ops.LOAD:
            known[op.result] = near(op.args[0])
        elif op.code.effect is Effect.WRITE and not isinstance(op.args[1], Const):
            stored = near(op.args[1]) if op.code is ops.STORE else _Near()
            for place in meetings.places(op.args[0]):
                known[place] = stored if known.get(place, stored) == stored else _Near()
        elif op.code is ops.OPAQUE_CALL and op.attr.raises:
            return 0.0
        elif op.code.elementwise:
            operands = list(map(near, op.args))
            known[op.result] = _result(op, operands)
            if op.code is not ops.DIV or meetings.makes(op.args[1]):
                scales += _scales(op, operands)
    return min(scales) if scales and all(0 <= scale < math.inf for scale in scales) else 0.0


def _scales(op: Op, operands: list[_Near]) -> list[float]:
    """How far the values may move before this op bends."""
    level, rate = operands[-1 if op.code is ops.DIV else 0]
    if op.code in _POLYNOMIAL:
        return []
    if op.code in _OF_UNIT_SCALE:
        level = 1.0
    elif op.code not in _SINGULAR_AT_ZERO and op.code is not ops.DIV:
        return [0.0]
    return [abs(level) / rate if rate else math.nan]


def _result(op: Op, operands: list[_Near]) -> _Near:
    if not is_float(op.result.type) or op.code.evaluate is None:
        return _Near()

    def level(step: float) -> float:
        assert op.code.evaluate is not None
        return float(op.code.evaluate(op, *(np.float64(x + step * dx) for x, dx in operands)))

    with np.errstate(all="ignore"):
        step = np.float64(1e-3) / max(1e-30, *(rate for _, rate in operands))
        return _Near(level(0), float(max(abs(level(h) - level(0)) for h in (step, -step)) / step))
