"""What rules share: results that go to an `out`, and results that have no derivative."""

from typing import Any

import numpy as np

from retrograd.interpreted import readback
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.conversions import asarray, holds_active, values_of
from retrograd.interpreted.elementwise import SAME, apply
from retrograd.interpreted.graph import is_active, linear, plain
from retrograd.interpreted.operators import overwrite
from retrograd.interpreted.runs import RULE_HINT, user_position
from retrograd.language.errors import CompileError


def named(names: str, module: Any = np) -> list[Any]:
    """The functions of these names that this version has, each once."""
    return list({getattr(module, name): None for name in names.split() if hasattr(module, name)})


def delivered(value: Any, out: Any) -> Any:
    if out is None or out is ...:
        return asarray(value) if out is ... else value
    overwrite(out := out[0] if type(out) is tuple else out, value)
    return lift(out)


def laid_out(found: Any, like: Any = None) -> Any:
    """A new array in C order, or with its axes in the order that those of `like` have in memory.

    The order shows in `ravel` and `reshape`, which are views of only some layouts.
    """
    own = plain(found)
    model, order = (own, "C") if like is None else (plain(like), "K")
    wanted: Any = np.empty_like(model, own.dtype, order, shape=own.shape)  # type: ignore[call-overload]
    if not own.ndim or wanted.strides == own.strides:
        return found
    wanted[...] = own
    return apply(SAME, lambda _: wanted, found) if is_active(found) else wanted


def on_values(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """The call on plain values, for a function whose result has no derivative or a zero one."""
    out = keywords.pop("out") if holds_active(keywords.get("out")) else None
    found = function(*map(values_of, args), **{name: values_of(x) for name, x in keywords.items()})
    return readback.noted(found) if type(found) is str else delivered(found, out)


def underived(value: Any, operand: Any, what: str) -> Any:
    """A value that may be looked at, but is refused if the result depends on it."""

    def refuse(adjoint: Any) -> Any:
        raise error

    error = CompileError(f"{what} has no derivative", user_position(), hint=RULE_HINT)
    return linear(value, operand, refuse)
