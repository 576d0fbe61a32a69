"""Gives a smooth function its derivatives at the points where its parts have kinks.

The kinks on one quantity take one side at its zero, so that those which cancel do. In
`max(z, 0) + log1p(exp(-abs(z)))`, the first `max`, `min` or comparison to meet `z == 0` chooses.
An `abs` asks only in the reverse sweep, and keeps its slope of zero if nothing has chosen by then.

A length `r` has the slope zero at zero, but its square `u` is smooth. So a sweep that will be
differentiated again gives `u` the adjoint `g''(r) / 2` there.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from retrograd.interpreted.elementwise import (
    MODULUS,
    NUMBERS,
    REALS,
    SAME,
    Rule,
    apply,
    copy,
    op,
    rule_for,
)
from retrograd.interpreted.graph import (
    RESULT,
    Array,
    Scalar,
    ZeroSign,
    is_active,
    plain,
    record,
    underlying,
)
from retrograd.interpreted.polar import radius
from retrograd.interpreted.runs import calling_file, is_library, running, user_position
from retrograd.interpreted.sweeps import along_seed

# A quantity is the difference of two values, which this names.
Quantity = tuple[Hashable, Hashable]
Multiple = tuple[Quantity, float]  # by a positive factor

_LEFT_OUT = (
    "these cases leave out a tie, which was met, and its slope is that of neither; "
    "write one of their tests with >= or <="
)


def _name(z: Any) -> Hashable:
    if type(z) is Scalar:
        return Scalar, z.number_
    if type(z) is Array:
        node = z.buffer_.settled()
        return node and node.number_, z.window_
    return z if type(z) in NUMBERS else (np.ndarray, id(z))


def note_difference(z: Any, x: Any, y: Any) -> None:
    """An array's node does not say that it is `x - y`, as a number's does."""
    if type(z) is Array:
        z.buffer_.difference = _name(z), ((_name(x), _name(y)), 1.0)


def note_multiple(z: Any, x: Any, factor: Any) -> None:
    """A constant multiple of a quantity has the same zero."""
    if type(z) is type(x) is Array and _is_factor(factor):
        z.buffer_.difference = _name(z), _scaled(_multiple(x), factor)


def _scaled(multiple: Multiple, factor: Any) -> Multiple:
    quantity, size = multiple
    return quantity if factor > 0 else quantity[::-1], size * abs(float(factor))


def _is_factor(value: Any) -> bool:
    return bool((type(value) is int or type(value) in REALS) and value)


def _quantity(z: Any, other: Any = 0) -> Quantity:
    return _multiple(z, other)[0]


def _multiple(z: Any, other: Any = 0, steps: int = 4) -> Multiple:
    """Of `z - other`, looking back only a few `steps`: a decay is a multiple of all its past."""
    if type(other) not in NUMBERS or other != 0:
        return (_name(z), _name(other)), 1.0
    if type(z) is Array:
        name, multiple = z.buffer_.difference
        return multiple if name == _name(z) else ((_name(z), 0), 1.0)
    operation = steps and z.rule_ and z.rule_.name_of(z)
    if operation == "sub":
        x, y = z.rule_.operands_of(z)
        return _multiple(x, y, steps - 1)
    if operation in ("neg", "mul"):
        x, factor, *_ = *sorted(z.rule_.operands_of(z), key=is_active, reverse=True), -1
        if _is_factor(factor):
            return _scaled(_multiple(x, 0, steps - 1), factor)
    return (_name(z), 0), 1.0


def _sides() -> dict[Hashable, int]:
    run = running()
    return run.sides if run else {}


def are_tied(x: Any, y: Any) -> bool:
    equal = plain(x) == plain(y)
    return bool(equal.any() if type(equal) is np.ndarray else equal)


def choose_side(x: Any, y: Any, side: int) -> int:
    """The side of zero that `x - y` takes, which is this one unless it has taken one already."""
    if not is_active(x):
        return -choose_side(y, x, -side)
    sides, quantity = _sides(), _quantity(x, y)
    sides.setdefault(quantity[::-1], -side)
    return sides.setdefault(quantity, side)


class _Mask(NamedTuple):
    """What a test of an array has given, where some elements were tied."""

    mask: Any
    ties: Any
    contrary: Any  # a copy, if its ties fall on the side that was not chosen
    leaves_out: bool  # it and an earlier test are both strict, as `q > 0` and `q < 0` are


def tested(outcome: Any, x: Any, y: Any, side: int, is_strict: bool, written: bool) -> Any:
    """The outcome of a test whose ties fall on this side. The user may have `written` it."""
    is_contrary = choose_side(x, y, side) != side
    if (run := running()) is None:
        return outcome
    positive = _quantity(x, y)[::side]
    leaves_out = is_strict and x is not y and positive[::-1] in run.strict
    run.strict.update([positive] * is_strict)
    if type(outcome) is np.ndarray:
        contrary = outcome.copy() if is_contrary else None
        run.ties[id(outcome)] = _Mask(outcome, plain(x) == plain(y), contrary, leaves_out)
    elif leaves_out and written:
        run.doubts[user_position()] = _LEFT_OUT
    return outcome


def _noted(mask: Any) -> _Mask | None:
    run = running()
    return run.ties.get(id(mask)) if run else None


def ties_of(mask: Any) -> Any:
    return noted.ties if (noted := _noted(mask)) else False


def on_chosen_side(mask: Any, are_alike: Callable[[], Any]) -> Any:
    """The mask, with a contrary test's ties turned over where that changes no value.

    In `where(q > 0, q, 0) + where(q < 0, q, 0)`, a zero of `q` so joins the second case.
    """
    noted = _noted(mask)
    if noted is None or noted.contrary is None or not np.array_equal(mask, noted.contrary):
        return mask
    return mask ^ (noted.ties & are_alike())


def note_store(mask: Any) -> None:
    """A store under a mask has no values for the ties, so it cannot join them."""
    if (noted := _noted(mask)) and noted.leaves_out and (run := running()):
        run.doubts |= {} if is_library(calling_file()) else {user_position(): _LEFT_OUT}


def extreme(x: Any, y: Any, sign: int, skips_nan: bool = False) -> Any:
    """The larger or, if `sign` is negative, the smaller; if that takes more than its op."""
    if not (is_active(x) or is_active(y)) or not ((is_tied := are_tied(x, y)) or skips_nan):
        return NotImplemented
    a, b = plain(x), plain(y)
    is_beaten = (b > a if sign > 0 else b < a) | (a != a if skips_nan else b != b)
    if is_tied and choose_side(x, y, sign) != sign:
        is_beaten = is_beaten | (a == b)
    return op("select", is_beaten, y, x)


def absolute(function: Callable[[Any], Any], z: Any) -> Any:
    if not are_tied(z, 0):
        return apply(rule_for("abs"), function, z)
    sides, (quantity, size) = _sides(), _multiple(z)

    def share(adjoint: Any, z: Any, _: Any) -> Any:
        slope = np.where(plain(z) == 0, sides.get(quantity, 0), np.sign(plain(z)))[()]
        return op("absorb", adjoint, slope.astype(np.result_type(plain(z))))

    found = apply(Rule([share], [(0,)]), function, z)
    found = curved(found, lambda: z * z, lambda: quantity not in sides)
    if (run := running()) is None or run.order < 2:
        return found
    # At its zeros a quantity has one length, or `abs(z) * abs(z)` would have no curvature.
    first, unit = run.lengths.setdefault(frozenset(quantity), (copy(found), size))
    if np.shape(first.value_) != np.shape(z.value_) or not 0 < unit * size < np.inf:
        return found
    shared = op("select", (first.value_ == 0) & (z.value_ == 0), first * (size / unit), found)
    return apply(SAME, lambda _: found.value_, shared)


def modulus(function: Callable[[Any], Any], z: Any) -> Any:
    return curved(radius(apply(MODULUS, function, z)), lambda: (z * np.conj(z)).real)


def signed(z: Any) -> Any:
    """`np.sign`. Its zeros take a side in what they multiply, as in `sign(z) * g(abs(z))`."""
    found = np.sign(plain(z))
    if not are_tied(z, 0) or (run := running()) is None:
        return found
    if type(found) is not np.ndarray:
        found = ZeroSign(found) if type(found) is np.float64 else np.array(found)
    run.signs[id(found)] = found, _quantity(z)
    return found


def by_sign(product: Any, x: Any, y: Any) -> Any:
    """The product of these, with the slope that a `signed` factor or a mask gives at its zeros."""
    run = running()
    for sign, other in ((x, y), (y, x)) if run and (run.signs or run.ties) else ():
        if (mask := on_chosen_side(sign, partial(np.equal, plain(other), 0))) is not sign:
            return mask * other
        if run and id(sign) in run.signs and is_active(other):
            quantity = run.signs[id(sign)][1]
            run.sides.setdefault(quantity[::-1], -1)
            side, is_zero = run.sides.setdefault(quantity, 1), (sign == 0) & (other.value_ == 0)
            return op("select", is_zero, side * other, product)
    return product


def with_sign_of(found: Any, x: Any, y: Any) -> Any:
    """The result of `copysign(x, y)`. Where both vanish, `x` grows on the side of `y`."""
    if not (is_active(x) and is_active(y) and are_tied(y, 0)):
        return found
    side = choose_side(y, 0, 1) * _sides().get(_quantity(x), 1)
    sloped = op("select", (x.value_ == 0) & (y.value_ == 0), side * x, found)
    return apply(SAME, lambda _: found.value_, sloped)  # a zero keeps its sign


def curved(
    length: Any, square: Callable[[], Any], is_flat: Callable[[], bool] = lambda: True
) -> Any:
    """A length, with its curvature at zero. `square()` is a smooth form of its square."""
    run = running()
    if run is None or run.order < 2 or not is_active(length) or not are_tied(length, 0):
        return length

    def pull(adjoint: Any, own: Any) -> tuple[Any, Any]:
        at_zero = plain(own) == 0
        second = along_seed(adjoint, at_zero, node) if is_active(own) and is_flat() else None
        return adjoint, None if second is None else op("select", at_zero, second / 2, 0)

    value = np.array(length.value_) if type(length) is Array else length.value_
    node = underlying(found := record(value, (length, square()), pull, RESULT))
    return found


def root(found: Any, *operands: Any) -> Any:
    """The result of `sqrt` of one operand, or of `hypot` of two, with its curvature at zero."""
    found = radius(found)
    return curved(found, lambda: sum(x * x for x in operands) if operands[1:] else operands[0])
