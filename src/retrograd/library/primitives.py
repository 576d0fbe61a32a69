"""Helpers for the library whose IR the front end emits. The bodies say what they mean."""

from collections.abc import Callable
from typing import Any

import numpy as np


def flat(a: Any) -> Any:
    """The elements in C order, to be read at once: it may be a view or a copy."""
    return np.ravel(a)


def in_place_of_view(copy: Any, source: Any) -> Any:
    """A new array where NumPy gives a view of `source`. Writes that could tell are refused."""
    return copy


def axis_number(axis: int, rank: int) -> int:
    """A constant axis, checked and counted from the first."""
    return range(rank)[axis]


def ramp(count: int, start: Any, step: Any) -> Any:
    """Each product and sum is rounded separately, so that the result is NumPy's to the bit."""
    return np.arange(max(count, 0)).astype(np.result_type(start)) * step + start


def intrinsic(name: str) -> Callable[..., Any]:
    """A primitive that means nothing to Python."""

    def outside(*args: Any, **keywords: Any) -> Any:
        raise RuntimeError(f"{name} exists only in compiled code")

    outside.__name__ = outside.__qualname__ = name
    return outside


# known(function, *constants): what Python's function gives, worked out when compiling.
known = intrinsic("known")
# refuse(message, hint): a CompileError, if translation gets here.
refuse = intrinsic("refuse")
# arguments(signature, args, keywords): a value for each parameter, with the defaults filled in.
arguments = intrinsic("arguments")
# strictly(function, *args): the call, with each product and sum rounded as it is written.
strictly = intrinsic("strictly")
# in_bounds(function, *args): the call, whose indices are known to need no checks.
in_bounds = intrinsic("in_bounds")
# as_operands(ufunc, *numbers): a tuple of them, in the float type of that ufunc's result.
as_operands = intrinsic("as_operands")
# special(name, *numbers): the result of one of SciPy's ufuncs that is an op, in float64.
special = intrinsic("special")
# last_slope(name, *numbers, result): that op's derivative by its last operand.
last_slope = intrinsic("last_slope")
# native(routine, *operands): a call of one of `runtime/natives.py`. Arrays must be contiguous.
native = intrinsic("native")
derivative_order = intrinsic("derivative_order")  # (): how often this will be differentiated
# closure(mask): it, and the points at which a strict test that made it only just fails.
closure = intrinsic("closure")
is_static = intrinsic("is_static")  # (*extents): whether they are small constants
rolled = intrinsic("rolled")  # (array, shift, axis): `np.roll` as a lazy array, for a modest shift
state_of = intrinsic("state_of")  # (generator): its words; see `random/states.py`
generator = intrinsic("generator")  # (cls, words): the inverse
# tied(draw, parameter): the draw, which is refused a derivative by that parameter.
tied = intrinsic("tied")
# as_root(f, x): the number, with the derivative that `f(x) == 0` implies; see `api/implicit.py`.
as_root = intrinsic("as_root")
pair = intrinsic("pair")  # (real, imaginary): a complex number or array that holds those very parts
constant = intrinsic("constant")  # (floats): the same, with no derivative
absorb = intrinsic("absorb")  # (x, y): their product; see Note [Zero absorbs]
of_any_size = intrinsic("of_any_size")  # (array): the same, with no extent known when compiling
in_shape = intrinsic("in_shape")  # (array, shape): `reshape`, where the sizes are known to agree
# instance_of(cls, **attributes): stands for an object of NumPy's or SciPy's, which never changes.
instance_of = intrinsic("instance_of")
