"""Which arguments of a call are varied, and which part of its result is differentiated."""

from typing import Any, TypeAlias

from retrograd.language.errors import CompileError
from retrograd.language.transforms import Argnums
from retrograd.transforms.protocols import Differentiable, Selection
from retrograd.trees.kinds import (
    ArrayKind,
    CompoundKind,
    Kind,
    NumberKind,
    Static,
    alternatives,
    describe,
    float_leaves,
)
from retrograd.trees.sorts import TUPLE, is_sequence_sort

Call: TypeAlias = Differentiable[Any, Any]


def select_arguments(call: Call, argnums: Argnums | None) -> Selection:
    """By position or name. None selects every argument that holds floats."""
    refusal = call.values.refusal
    if argnums is None:
        argnums = tuple(name for name, (kind, _) in call.arguments.items() if float_leaves(kind))
    several = isinstance(argnums, tuple | list)
    names = [
        _name(call, each) for each in (argnums if isinstance(argnums, tuple | list) else [argnums])
    ]
    leaves: list[int] = []
    for name in names:
        kind, start = call.arguments[name]
        if not (own := float_leaves(kind, start)):
            message = f"cannot differentiate by {name!r}, which is {describe(kind)}"
            is_array = isinstance(kind, Static) and hasattr(type(kind.object), "__array__")
            hint = "convert it with np.asarray" if is_array else "pass floats"
            raise refusal(TypeError, message, f"{hint}, or choose other argnums")
        if names.count(name) > 1:
            raise refusal(ValueError, f"argnums names {name!r} twice", "name each argument once")
        leaves += own
    kinds = tuple(call.arguments[name][0] for name in names)
    if several:
        return Selection(CompoundKind(TUPLE, kinds), tuple(leaves), tuple(names))
    return Selection(kinds[0], tuple(leaves), names[0])


def select_result(call: Call, has_aux: bool = False) -> Selection:
    kind = call.result
    if has_aux:
        if (
            not (isinstance(kind, CompoundKind) and is_sequence_sort(kind.sort))
            or len(kind.items) != 2
        ):
            message = f"has_aux needs a pair, not {describe(kind)}"
            raise call.values.refusal(TypeError, message, "return (value, aux)")
        kind = kind.items[0]
    return Selection(kind, tuple(float_leaves(kind)))


def select_scalar_result(call: Call, has_aux: bool = False) -> Selection:
    if not is_one_float((result := select_result(call, has_aux)).kind):
        if len(alternatives(result.kind)) > 1:  # which only a run can settle
            message = f"a gradient needs a scalar float result, not {describe(result.kind)}"
            raise CompileError(message, hint="return a float on every path")
        raise call.values.refusal(
            TypeError,
            "a gradient needs a scalar float result, "
            f"but the function returns {describe(result.kind)}",
            "use vjp or jacobian for arrays, and has_aux for extra results",
        )
    return result


def select_float_result(call: Call, matrix: str) -> Selection:
    if not (result := select_result(call)).leaves:
        message = f"a {matrix} needs a result that holds floats"
        raise call.values.refusal(TypeError, message, "return floats")
    return result


def is_one_float(kind: Kind) -> bool:
    scalar = isinstance(kind, NumberKind) or (isinstance(kind, ArrayKind) and not kind.type.rank)
    return scalar and bool(float_leaves(kind))


def _name(call: Call, argnum: int | str) -> str:
    names, placed = call.names.all, len(call.names.all) - call.names.unplaced
    name = argnum
    if not isinstance(argnum, str) and -placed <= argnum < placed:
        name = names[int(argnum) % placed]
    if isinstance(name, str) and name in call.arguments:
        return name
    if name in names:
        why, hint = f"{name!r} is left to its default", "in compiled code, pass it explicitly"
    elif call.names.unplaced and not isinstance(argnum, str):
        why, hint = f"{names[placed]!r} has no position", "name it"
    else:
        why, hint = f"the arguments are {', '.join(names) or 'none'}", "name one of those"
    raise call.values.refusal(ValueError, f"argnums has {argnum!r}, but {why}", hint)
