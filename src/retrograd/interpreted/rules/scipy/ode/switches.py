"""Jumps of a right-hand side whose place depends on something differentiated.

    beta = high if t < lockdown else low

No derivative of the slope shows that `lockdown` matters. But a disturbed solution meets the jump
after some delay, and has followed the old slope meanwhile in place of the new. So the jumps are
found on the plain solution, and the function is asked which of its comparisons changes at each.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from retrograd.interpreted.adoption import lift
from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import is_active, plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.rules.callbacks import nudged
from retrograd.interpreted.rules.equations import corrected, linearised, with_value
from retrograd.interpreted.rules.scipy.ode.solutions import EXPLICIT, Field, Solution
from retrograd.interpreted.runs import refusal, running, watcher
from retrograd.interpreted.sweeps import fresh
from retrograd.interpreted.watched.probes import Probe, Probes, is_numbers

_HALVINGS, _STEADY_AFTER = 30, 6  # of a step, in the search for a jump
_STEPS_AT_ONCE = 64
_SMALLEST = 1e-7  # jump, over the size of its slope
_EVENTS = "end the integration there with an event, and start another"

_ORDERS = {"lt", "less", "less_equal", "greater", "greater_equal"}
_SEARCHES = {"searchsorted", "digitize", "bisect", "bisect_left", "bisect_right"}
_SIGNS = {"sign", "heaviside", "abs", "fabs", "absolute"}
_ROUNDINGS = {"int", "floor", "ceil", "trunc", "fix", "round", "rint", "astype"}
_QUOTIENTS = {"floordiv", "floor_divide", "mod", "fmod", "remainder", "divmod"}


class Point(NamedTuple):
    t: Any
    y: Any


@dataclass(frozen=True)
class Switch:
    """A jump between two plain points that are all but one. `index` is of an element of a test."""

    slope: Any
    pieces: "_Pieces"
    before: Point
    after: Point
    index: tuple[int, int]

    def _level(self, t: Any, y: Any) -> Any:
        """A quantity that is constant along the jump."""
        return self.pieces.at(self.slope, t, y)[self.index[0]].quantity[self.index[1]]

    def _advanced(self, t: Any, y: Any, delay: Any) -> Any:
        """The state after a delay, by the midpoint rule. A delay of value zero meets no jump."""
        middle = y + delay / 2 * call(self.slope, t, y.copy())
        return y + delay * call(self.slope, t + delay / 2, middle)

    def speed(self, slope: Any) -> float:
        """The speed at which a solution with this slope passes through the jump."""
        t, y = self.before
        pull = linearised(lambda d: self._level(t + d[()], y + d * slope), 0.0)[1]
        return float(pull(np.ones(1))[0])

    def crossed(self, y: Any) -> Any:
        """The state just after the jump, from the one just before."""
        t, y = self.before.t, with_value(self.before.y, y)
        delay = corrected(lambda d: self._level(t + d[()], self._advanced(t, y, d[()])), 0.0)[()]
        y = with_value(self.after.y, self._advanced(t, y, delay))
        return self._advanced(self.after.t + delay, y, -delay)


def switches_of(field: Field, solution: Solution) -> list[Switch]:
    """The jumps of the slope, in the order in which the solution meets them."""
    if not field.may_jump():
        return []
    found, slope, pieces = [], field.slope.function, _pieces(field.slope.key, threading.get_ident())
    for before, after in _jumps(field.plain, solution):
        if _stays(field, before, after):
            continue
        sides = (pieces.at(slope, t, fresh(y)[0]) for t, y in (before, after))
        if _first_change(*sides) is None:
            raise refusal("the slope of this integration jumps, and it is unclear where", _EVENTS)
        # A differentiated time brings tests of its own, and so other numbers.
        sides = (pieces.at(slope, fresh(t)[0], fresh(y)[0]) for t, y in (before, after))
        switch = Switch(slope, pieces, before, after, _first_change(*sides))
        arrival, departure = (switch.speed(field.plain(t, y.copy())) for t, y in (before, after))
        if arrival * departure < 0:
            hint = "smooth the jump, as with tanh, or " + _EVENTS
            raise refusal("the solution slides along a jump of its slope", hint)
        found += [switch] if arrival else []  # else only the solver's error has crossed it
    return found


def _jumps(slope: Callable[..., Any], solution: Solution) -> Iterator[tuple[Point, Point]]:
    """A few steps are searched at a time, so that a solution that chatters is refused early."""

    def with_slopes(points: Any) -> Any:
        found = [slope(float(each[0].real), each[1:].copy()) for each in points]
        return np.hstack([points, found])

    times, states = solution.steps, solution.at(solution.steps)
    rows, n = with_slopes(np.column_stack([times, states])), states.shape[1]
    span = times[-1] - times[0]
    sizes = np.abs(rows[:, -n:]).max(0) + np.abs(states).max(0) / abs(span) + 1e-300
    starts, ends = rows[:-1], rows[1:].copy()
    # Explicit stages that chatter about a jump can hold the steps themselves short of it.
    h, rates = np.diff(times)[:, None], starts[:, -n:]
    is_even = np.abs(ends[:, -n:] - rates) < np.abs(rates) / 10 - _SMALLEST * sizes
    is_held = (is_even & (np.abs(np.diff(states, axis=0) - h * rates) > abs(h * rates) / 2)).any(1)
    if solution.method in EXPLICIT and is_held.any():
        ends[is_held] = with_slopes(np.hstack([ends[:, :1], states[:-1] + h * rates])[is_held])
    for k in range(0, len(ends), _STEPS_AT_ONCE):
        own = slice(k, k + _STEPS_AT_ONCE)
        for first, last in zip(*_narrowed(with_slopes, starts[own], ends[own], sizes), strict=True):
            start, end = float(first[0].real), float(last[0].real)
            end = end if end != start else float(np.nextafter(start, span * np.inf))
            yield Point(start, first[1:-n].copy()), Point(end, last[1:-n].copy())


def _narrowed(with_slopes: Callable[[Any], Any], first: Any, last: Any, sizes: Any) -> Any:
    """The ends of the jumps between these rows `(t, *y, *slope)`.

    Halving a step quarters the second difference of a smooth slope, and keeps that of a jump.
    """
    n, before = len(sizes), None
    for k in range(_HALVINGS):
        middle = with_slopes((first[:, :-n] + last[:, :-n]) / 2)
        bend = np.abs((first - 2 * middle + last)[:, -n:] / sizes).max(1)
        ratio = 1 if before is None else bend / before
        kept = (bend > _SMALLEST) & (ratio > 0.4 if k < _STEADY_AFTER else abs(ratio - 1) < 0.2)
        if k == _HALVINGS - 1 or not kept.any():
            break
        first, last = (
            np.stack([x[kept], y[kept]], 1).reshape(-1, first.shape[1])
            for x, y in ((first, middle), (middle, last))
        )
        before = bend[kept].repeat(2)
    return first[kept], last[kept]


def _stays(field: Field, before: Point, after: Point) -> bool:
    """Whether the jump is at this very time for other states and parameters too."""

    def size(slope: Any, first: Any, second: Any) -> Any:
        return np.abs(slope(after.t, second.copy()) - slope(before.t, first.copy())).max()

    near = nudged(before.y)
    try:
        with np.errstate(all="ignore"):
            moved = size(field.nearby().plain, near, near)
    except (ArithmeticError, ValueError, AssertionError):  # it owes no answer there
        return False
    return bool(moved > size(field.plain, before.y, after.y) / 10)


class _Test(NamedTuple):
    """The function's path depends on the `piece` that each element of a quantity lies in."""

    site: Any
    piece: Any
    quantity: Any


def _first_change(first: Sequence[_Test], second: Sequence[_Test]) -> Any:
    for k, (one, other) in enumerate(zip(first, second, strict=False)):
        if one.site is not other.site or one.piece.shape != other.piece.shape:
            break
        if len(changed := np.flatnonzero(one.piece != other.piece)):
            return k, int(changed[0])
    return None


class _Pieces(Probes):
    """Notes the tests that the user's code makes of differentiated values."""

    def at(self, slope: Any, t: Any, y: Any) -> list[_Test]:
        run: Any = running()
        kept, token = (run.functions, run.compiles), watcher.set(self)
        run.functions, run.compiles, self._tests = {}, False, list[_Test]()
        try:
            call(slope, t, y.copy())
            return self._tests
        finally:
            watcher.reset(token)
            (run.functions, run.compiles), self._tests = kept, []

    def observe(self, probe: Probe, result: Any) -> Any:
        name = probe.site.name
        given = [asarray(x) if name in _SEARCHES and type(x) in (list, tuple) else lift(x)
                 for x in probe.operands]  # fmt: skip
        given = list(filter(is_numbers, given))
        if any(map(is_active, given)):
            for piece, quantity in _tested(name, given, result):
                if is_active(quantity):
                    flat = asarray(quantity).flatten()
                    self._tests.append(_Test(probe.site, np.ravel(piece), flat))
        return result


def _tested(name: str, given: Sequence[Any], result: Any) -> Iterator[tuple[Any, Any]]:
    if name in _ROUNDINGS and not is_active(result):
        yield np.array(result), given[0]
    elif name in _QUOTIENTS and len(given) == 2:
        yield np.floor(plain(quotient := given[0] / given[1])), quotient
    else:
        signed = [x - y for x, y in pairwise(given)] if name in _ORDERS else []
        signed += given[:1] if name in _SIGNS else given[1:] if name == "copysign" else []
        if name in _SEARCHES and len(given) > 1:
            signed.append(asarray(given[0]).reshape(-1, 1) - asarray(given[1]).ravel())
        yield from ((np.sign(stripped(each).real), each) for each in signed)


@lru_cache(16)
def _pieces(*_: Any) -> _Pieces:
    """The `_Pieces` of one function and thread, which keeps the function's probed code."""
    return _Pieces()
