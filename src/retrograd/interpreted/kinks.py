"""Makes the kinks on one quantity take one side at its zero, so that those which cancel do.

In `max(z, 0) + log1p(exp(-abs(z)))`, the first `max`, `min` or comparison to meet `z == 0` chooses.
An `abs` asks only in the reverse sweep, and keeps its slope of zero if nothing has chosen by then.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from retrograd.interpreted.elementwise import NUMBERS, Rule, apply, op, rule_for
from retrograd.interpreted.graph import Scalar, is_active, plain
from retrograd.interpreted.runs import running


def _has_zero(z: Any) -> bool:
    return not (z.value if type(z) is Scalar else z.value.all())


def _key(z: Any) -> Hashable:
    if type(z) is Scalar:
        return z.number
    node = z.buffer.settled()
    return node and node.number, z.window


def _sides() -> dict[Hashable, int]:
    run = running()
    return run.sides if run else {}


def meets_zero(z: Any, other: Any) -> bool:
    return type(other) in NUMBERS and other == 0 and is_active(z) and _has_zero(z)


def choose_side(z: Any, side: int) -> int:
    """The side that `z` takes, which is this one unless it has taken one already."""
    return _sides().setdefault(_key(z), side)


def extreme(x: Any, y: Any, sign: int) -> Any:
    """The larger or, if `sign` is negative, the smaller; unless neither is at a kink."""
    for z, zero, own in ((x, y, sign), (y, x, -sign)):
        if meets_zero(z, zero):
            takes_tie = choose_side(z, own) == sign
            is_beaten = sign * z.value < 0 if takes_tie else sign * z.value <= 0
            return op("select", is_beaten, zero, z)
    return NotImplemented


def absolute(function: Callable[[Any], Any], z: Any) -> Any:
    if not _has_zero(z):
        return apply(rule_for("abs"), function, z)
    sides, key = _sides(), _key(z)

    def share(adjoint: Any, z: Any, _: Any) -> Any:
        return op(
            "absorb", adjoint, np.where(plain(z) == 0, sides.get(key, 0), np.sign(plain(z)))[()]
        )

    return apply(Rule([share], [(0,)]), function, z)
