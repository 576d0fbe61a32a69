"""Refutes a claim by trying it on many values of its leaves at once.

Most claims that an optimiser asks about are false, and the prover takes milliseconds to give up on
each. A counterexample takes microseconds. It can only spare a search, and never stands for a proof.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from retrograd.analysis.integers.meanings import type_bounds
from retrograd.analysis.integers.symbols import Leaf, Source, Symbol
from retrograd.ir import ops
from retrograd.ir.nodes import OpCode
from retrograd.ir.types import I64

_Column: TypeAlias = NDArray[np.int64]  # a symbol's value in each trial

_TRIALS, _COLUMNS, _DEEPEST = 256, 61, 100
_NUMBERS = -7, -1, 0, 1, 2, 3, 4, 5, 6, 9, 100, 1000, 100_000, 2**31 + 1, 2**32 - 1
_LOWEST, _HIGHEST = type_bounds(I64)
_FUNCTIONS: dict[OpCode | None, Callable[..., Any]] = {
    ops.MUL: np.multiply,
    ops.MIN: np.minimum,
    ops.MAX: np.maximum,
    ops.ABS: np.abs,
    ops.FLOORDIV: lambda x, y: np.where(y == 0, 0, x // np.where(y == 0, 1, y)),
    ops.MOD: lambda x, y: x % np.where(y == 0, 1, y),
    ops.SELECT: np.where,
    ops.WRAP: lambda index, extent: np.where(index < 0, index + extent, index),
    ops.LT: np.less,
    ops.LE: np.less_equal,
    ops.EQ: np.equal,
    ops.NE: np.not_equal,
    ops.AND: np.bitwise_and,
    ops.OR: np.bitwise_or,
    ops.XOR: np.bitwise_xor,
    ops.NOT: np.logical_not,
    ops.WHILE: lambda trip, *_: trip == 0,  # it is only ever assumed, so less than all will do
}


class Trials:
    """The values of one function's symbols."""

    def __init__(self) -> None:
        self._columns: dict[Symbol, _Column | None] = {}
        self._truths: dict[Symbol, int | None] = {}
        self._leaves = 0

    def refute(self, claim: Symbol, conditions: Iterable[Symbol]) -> bool:
        """Whether in some trial all the conditions hold and the claim does not."""
        if (holds := self._truth(claim)) is None:
            return False
        left = ~holds & (1 << _TRIALS) - 1
        for condition in conditions:
            left &= self._truth(condition) or 0
        return bool(left)

    def _truth(self, symbol: Symbol) -> int | None:
        """A bit for each trial."""
        if symbol not in self._truths:
            with np.errstate(all="ignore"):
                column = self._column(symbol, 0)
            bits = None if column is None else int.from_bytes(np.packbits(column).tobytes())
            self._truths[symbol] = bits
        return self._truths[symbol]

    def _column(self, symbol: Symbol, depth: int) -> _Column | None:
        if symbol not in self._columns:
            self._columns[symbol] = self._evaluate(symbol, depth + 1)
        return self._columns[symbol]

    def _evaluate(self, symbol: Symbol, depth: int) -> _Column | None:
        """The symbol's values in the trials.

        None if it is beyond 64 signed bits, or its op is not known here.
        """
        low, high = symbol.bounds
        if depth > _DEEPEST or low < _LOWEST or high > _HIGHEST:
            return None
        if symbol.leaf and symbol.leaf.name:
            return self._drawn(symbol.leaf)
        is_sum = symbol not in symbol.terms
        parts = [self._column(part, depth) for part in (symbol.terms if is_sum else symbol.parts)]
        if any(part is None for part in parts) or not (is_sum or symbol.code in _FUNCTIONS):
            return None
        if not is_sum:
            return np.asarray(_FUNCTIONS[symbol.code](*parts), np.int64)
        total = np.full(_TRIALS, _wrapped(symbol.offset))
        for part, factor in zip(parts, symbol.terms.values(), strict=True):
            total += _wrapped(factor) * part  # type: ignore[operator]
        return total

    def _drawn(self, leaf: Leaf) -> _Column:
        self._leaves += 1
        column = _table(leaf.source is Source.TRIP, leaf.bounds == (0, 1))[self._leaves % _COLUMNS]
        drawn: _Column = np.minimum(np.maximum(column, leaf.bounds[0]), leaf.bounds[1])
        return drawn


def _wrapped(number: int) -> np.int64:
    return np.int64((number - _LOWEST) % 2**64 + _LOWEST)


@cache
def _table(is_trip: bool, is_truth: bool) -> NDArray[np.int64]:
    """Conditions say that extents are equal and trips below them, so in many trials they are."""
    dice = np.arange(1, 2 * _COLUMNS * _TRIALS + 1, dtype=np.uint64).reshape(2, _COLUMNS, _TRIALS)
    for _ in range(3):  # importing `np.random` would take longer than all of its uses
        dice = (dice ^ dice >> 29) * 0xBF58476D1CE4E5B9
    number, chance = (dice >> 40).astype(np.int64)
    if is_truth:
        return np.asarray(number % 2)
    trials, numbers = np.arange(_TRIALS), np.array(_NUMBERS)
    usual = 0 if is_trip else numbers[trials % len(numbers)]
    return np.where(chance % 8 <= trials % 4 * 2, numbers[number % len(numbers)], usual)
