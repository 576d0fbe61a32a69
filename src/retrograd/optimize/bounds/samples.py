"""Guesses at the values of an ordinary run. They choose what to test for, and prove nothing."""

import numpy as np

from retrograd.analysis.integers.bridge import is_modelled
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value
from retrograd.ir.types import BOOL, I64

_EXTENT = 1000
_SCALAR = 10
_DEEPEST = 60


class Sample:
    """Large arrays and small positive scalars, with every loop on its first trip or its last."""

    def __init__(self, counts: dict[Value, Value], last: bool) -> None:
        self._counts = counts
        self._last = last
        self._values: dict[Value, int] = {}

    def __call__(self, value: Value, depth: int = 0) -> int:
        if value not in self._values:
            self._values[value] = self._guess(value, depth + 1)
        return self._values[value]

    def _guess(self, value: Value, depth: int) -> int:
        if isinstance(value, Const):
            return int(value.value)
        if value in self._counts:
            return max(self(self._counts[value], depth) - 1, 0) if self._last else 0
        op = value.op
        if op is not None and op.code is ops.DIM:
            return _EXTENT
        if op is None or op.code.evaluate is None or depth > _DEEPEST or not _is_arithmetic(op):
            return 1 if value.type == BOOL else _SCALAR
        with np.errstate(all="ignore"):
            return int(op.code.evaluate(op, *[np.int64(self(arg, depth)) for arg in op.args]))


def _is_arithmetic(op: Op) -> bool:
    if not op.code.elementwise or op.code is ops.NOT:
        return False
    return all(map(is_modelled, op.args)) and op.result.type in (I64, BOOL)


def samples(function: Region) -> tuple[Sample, Sample]:
    counted = (op for op in function.walk() if op.code in (ops.FOR, ops.LAUNCH))
    counts = {op.regions[0].params[0]: op.args[0] for op in counted}
    return Sample(counts, last=False), Sample(counts, last=True)
