"""retrograd's own functions and the objects that they return, as compiled code calls them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_fixed
from retrograd.frontend.core.values import (
    Compound,
    NdArray,
    Number,
    Object,
    ir_values,
    is_sequence,
    python_constant,
    tuple_of,
    what,
)
from retrograd.frontend.derivatives import custom_rules
from retrograd.frontend.derivatives.linear_maps import Linearisation, StagedMap
from retrograd.frontend.derivatives.staged import StagedCall, derivative_function
from retrograd.frontend.derivatives.values import copies
from retrograd.ir.nodes import Value
from retrograd.ir.types import Array
from retrograd.language.signatures import signature_of
from retrograd.language.transforms import (
    MODES,
    OPTIONS,
    TRANSFORMS,
    Argnums,
    CustomDerivative,
    Differentiated,
    is_transform,
)
from retrograd.library.registry import emits, emitter
from retrograd.transforms import derivatives
from retrograd.transforms.derivatives import Request
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import Sort

_FIRST, _FALSE, _AUTO = Static(0), Static(False), Static("auto")


@dataclass(frozen=True)
class PullbackSort(Sort):
    """Its items are copies of the call's leaves on entry, and the outputs that seeds must fit."""

    derivative: Linearisation

    @property
    def python_class(self) -> type:
        return PullbackSort

    def describe(self, count: int) -> str:
        return "pullback"

    @emitter
    def __call__(frame: Any, this: Compound, seed: Object) -> Object:
        return derivatives.pull_back(_reverse_map(frame, this), seed, batched=False)

    @emitter
    def batched(frame: Any, this: Compound, seeds: Object) -> Object:
        return derivatives.pull_back(_reverse_map(frame, this), seeds, batched=True)


def _reverse_map(frame: Frame, pullback: Compound) -> StagedMap:
    assert isinstance(pullback.sort, PullbackSort)
    leaves, outputs = map(ir_values, pullback.items)
    return StagedMap(frame, pullback.sort.derivative, leaves, outputs=outputs)


@emits(is_transform)
def _call_transform(frame: Frame, callee: Static, /, *args: Object, **keywords: Object) -> Object:
    known = callee.object
    if isinstance(known, CustomDerivative):
        return custom_rules.call_custom(frame, known, args, keywords)
    if isinstance(known, Differentiated):
        _refuse_sparsity(frame, known.colouring is not None)
        call = StagedCall(frame, read_fixed(frame, known.function), args, keywords)
        return derivatives.differentiate(call, Request.of(known))
    if known not in TRANSFORMS:
        raise frame.refusal(
            f"{what(callee)} cannot be applied in compiled code",
            "apply it outside, and pass what the function would capture as arguments",
        )
    emit = _EMITTERS[TRANSFORMS[known]]
    if any(each.kind is Parameter.VAR_KEYWORD for each in signature_of(known).parameters.values()):
        # The outermost transform's options hold for all the code.
        keywords = {name: value for name, value in keywords.items() if name not in OPTIONS}
    try:
        signature_of(emit).bind(frame, *args, **keywords)
    except TypeError as error:
        message = f"{what(callee)} cannot be called like this: {error}"
        raise frame.refusal(message, "check the arguments") from None
    return emit(frame, *args, **keywords)


@emitter
def _jit(frame: Frame, f: Object = NONE) -> Object:
    return Static(_jit) if f == NONE else f


def _grad(
    name: str, frame: Frame, f: Object, argnums: Object = _FIRST, has_aux: Object = _FALSE
) -> Object:
    return derivative_function(f, Request(name, _argnums(frame, argnums), _flag(frame, has_aux)))


def _jacobian(
    frame: Frame, f: Object, argnums: Object = _FIRST, mode: Object = _AUTO, sparsity: Object = NONE
) -> Object:
    _refuse_sparsity(frame, sparsity != NONE)
    if not isinstance(mode, Static) or mode.object not in MODES:
        raise frame.refusal(f"unknown mode {what(mode)}", f"use one of {', '.join(MODES)}")
    return derivative_function(f, Request("jacobian", _argnums(frame, argnums), mode=mode.object))


def _hessian(frame: Frame, f: Object, argnums: Object = _FIRST, sparsity: Object = NONE) -> Object:
    _refuse_sparsity(frame, sparsity != NONE)
    return derivative_function(f, Request("hessian", _argnums(frame, argnums)))


def _jvp(
    frame: Frame, f: Object, args: Object, tangents: Object, batched: Object = _FALSE
) -> Object:
    primals, given = _items(frame, args), _items(frame, tangents)
    if len(primals) != len(given):
        raise frame.refusal("jvp takes one tangent for each argument", "None marks a constant")
    return derivatives.jvp(StagedCall(frame, f, primals), given, _flag(frame, batched))


def _hvp(frame: Frame, f: Object, args: Object, vector: Object, argnums: Object = _FIRST) -> Object:
    call = StagedCall(frame, f, _items(frame, args))
    return derivatives.hvp(call, vector, _argnums(frame, argnums))


def _vjp(
    frame: Frame, f: Object, *args: Object, argnums: Object = NONE, has_aux: Object = _FALSE
) -> Object:
    def pullback(linear: StagedMap) -> Object:
        on_entry, results = copies(frame.b, linear.leaves), linear.results()
        outputs = [results[k] for k in linear.output.leaves]
        return Compound(PullbackSort(linear.derivative), (_bundle(on_entry), _bundle(outputs)))

    named = None if argnums == NONE else _argnums(frame, argnums)
    return derivatives.vjp(StagedCall(frame, f, args), named, _flag(frame, has_aux), pullback)


def _bundle(leaves: Sequence[Value]) -> Object:
    return tuple_of(NdArray(v) if isinstance(v.type, Array) else Number(v) for v in leaves)


def _argnums(frame: Frame, argnums: Object) -> Argnums:
    def one(argnum: Object) -> int | str:
        known = argnum.object if isinstance(argnum, Static) else python_constant(argnum)
        if not isinstance(known, int | str):
            raise frame.refusal("argnums must be constant", "write positions or names in the call")
        return known

    return tuple(map(one, argnums.items)) if is_sequence(argnums) else one(argnums)


def _flag(frame: Frame, flag: Object) -> bool:
    if (known := python_constant(flag)) is None:
        raise frame.refusal("has_aux and batched must be constant", "write True or False")
    return bool(known)


def _items(frame: Frame, value: Object) -> Sequence[Object]:
    if not is_sequence(value):
        raise frame.refusal(f"expected a tuple, not {what(value)}", "write one item as `(x,)`")
    return value.items


def _refuse_sparsity(frame: Frame, is_sparse: bool) -> None:
    if is_sparse:
        hint = "give `sparsity` to the outermost transform only"
        raise frame.refusal("compiled code cannot hold a sparse derivative", hint)


_EMITTERS: dict[str, Callable[..., Object]] = {
    "jit": _jit,
    "grad": partial(_grad, "grad"),
    "value_and_grad": partial(_grad, "value_and_grad"),
    "jacobian": _jacobian,
    "hessian": _hessian,
    "jvp": _jvp,
    "hvp": _hvp,
    "vjp": _vjp,
    "stop_gradient": custom_rules.stop_gradient,
}
