"""Guesses of the time that ops take, in units of about one arithmetic operation."""

from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.types import Scalar

GUESSED_TRIPS = 32.0  # of a loop whose count is not known beforehand
GROUP = 8  # trips that run in lockstep: two vectors of AVX2, so that one hides the other's latency

_ELEMENTARY = "exp exp2 expm1 log log2 log10 log1p pow cbrt hypot erf erfc gamma lgamma atan2"
_TRIGONOMETRIC = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_COSTS = {
    **dict.fromkeys(f"{_ELEMENTARY} {_TRIGONOMETRIC}".split(), 25.0),
    **dict.fromkeys(["div", "sqrt", "floordiv", "mod", "fmod"], 6.0),
    "alloc": 100.0,
}
_DRAW, _ROUTINE = 30.0, 1e5  # the second is large enough that even two calls are shared out


def cost_of(op: Op) -> float:
    """A name with a dot is one of SciPy's functions."""
    if op.code is ops.FOREIGN:
        return _DRAW if op.attr.name.startswith(f"{ops.NATIVE}random.") else _ROUTINE
    types = (value.type for value in (*op.args, *op.results))
    lanes = max((type.lanes for type in types if isinstance(type, Scalar)), default=1)
    return _COSTS.get(op.code.name, 100.0 if "." in op.code.name else 1.0) * lanes
