"""retrograd's own functions and the objects that they return, as compiled code calls them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from inspect import Parameter, signature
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
    kind_of,
    python_constant,
    tuple_of,
    what,
)
from retrograd.frontend.derivatives import custom_rules, staged
from retrograd.frontend.derivatives.leaves import copies, float_leaves
from retrograd.frontend.derivatives.parameters import Forwarding, locate
from retrograd.frontend.derivatives.staged import Linearisation, linearise
from retrograd.frontend.python.calls import Keywords
from retrograd.ir.nodes import Value
from retrograd.ir.types import Array
from retrograd.language.transforms import (
    MODES,
    OPTIONS,
    TRANSFORMS,
    Argnums,
    CustomDerivative,
    Differentiated,
    is_transform,
)
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static

_FIRST, _FALSE, _AUTO = Static(0), Static(False), Static("auto")


@dataclass(frozen=True, slots=True)
class _Request:
    transform: str
    argnums: Argnums
    has_aux: bool = False
    mode: str = "auto"


@cache
def _static(description: _Request | Linearisation) -> Static:
    """Static values are told apart by identity, so equal descriptions must be one object."""
    return Static(description)


def _described(value: Object) -> Any:
    assert isinstance(value, Static)
    return value.object


def _method(emitter: Callable[..., Object]) -> Callable[..., Object]:
    return emits(emitter)(emitter)


class Derivative(Forwarding):
    """The tag of what `grad` and its like return. The items are the function and a request."""

    @_method
    def __call__(frame: Any, this: Compound, /, *args: Object, **keywords: Object) -> Object:
        return _differentiate(frame, this.items[0], _described(this.items[1]), args, keywords)


class Pullback:
    """A tag. The items are a linearisation, copies of its leaves on entry, and its outputs."""

    @_method
    def __call__(frame: Any, this: Compound, seed: Object) -> Object:
        return _pull_back(frame, this, seed, batched=False)

    @_method
    def batched(frame: Any, this: Compound, seeds: Object) -> Object:
        return _pull_back(frame, this, seeds, batched=True)


@emits(is_transform)
def _call_transform(frame: Frame, callee: Static, /, *args: Object, **keywords: Object) -> Object:
    known = callee.object
    if isinstance(known, CustomDerivative):
        return custom_rules.call_custom(frame, known, args, keywords)
    if isinstance(known, Differentiated):
        _refuse_sparsity(frame, known.colouring is not None)
        argnums = tuple(known.argnums) if isinstance(known.argnums, list) else known.argnums
        request = _Request(known.transform, argnums, known.has_aux, known.mode)
        return _differentiate(frame, read_fixed(frame, known.function), request, args, keywords)
    if known not in TRANSFORMS:
        raise frame.refusal(
            f"{what(callee)} cannot be applied in compiled code",
            "apply it outside, and pass what the function would capture as arguments",
        )
    emitter = _EMITTERS[TRANSFORMS[known]]
    if any(each.kind is Parameter.VAR_KEYWORD for each in signature(known).parameters.values()):
        # The outermost transform's options hold for all the code.
        keywords = {name: value for name, value in keywords.items() if name not in OPTIONS}
    try:
        signature(emitter).bind(frame, *args, **keywords)
    except TypeError as error:
        message = f"{what(callee)} cannot be called like this: {error}"
        raise frame.refusal(message, "check the arguments") from None
    return emitter(frame, *args, **keywords)


def _differentiate(
    frame: Frame, f: Object, request: _Request, args: Sequence[Object], keywords: Keywords
) -> Object:
    if request.transform == "hessian":
        rows = _derivative(f, _Request("jacobian", request.argnums, mode="reverse"))
        f, request = rows, _Request("jacobian", request.argnums, mode="forward")
    varied = locate(frame, f, args, keywords, request.argnums)
    made, linear = linearise(frame, f, args, keywords, varied, request.has_aux)
    if request.transform == "jacobian":
        return staged.jacobian(made, linear, request.mode)
    value, gradient = staged.value_and_gradient(made, linear)
    if request.transform == "value_and_grad":
        return tuple_of([value, gradient])
    return tuple_of([gradient, _items(frame, value)[1]]) if request.has_aux else gradient


def _derivative(f: Object, request: _Request) -> Object:
    return Compound(Derivative, (f, _static(request)))


def _jit(frame: Frame, f: Object = NONE) -> Object:
    return Static(_jit) if f == NONE else f


def _grad(
    name: str, frame: Frame, f: Object, argnums: Object = _FIRST, has_aux: Object = _FALSE
) -> Object:
    return _derivative(f, _Request(name, _argnums(frame, argnums), _flag(frame, has_aux)))


def _jacobian(
    frame: Frame, f: Object, argnums: Object = _FIRST, mode: Object = _AUTO, sparsity: Object = NONE
) -> Object:
    _refuse_sparsity(frame, sparsity != NONE)
    if not isinstance(mode, Static) or mode.object not in MODES:
        raise frame.refusal(f"unknown mode {what(mode)}", f"use one of {', '.join(MODES)}")
    return _derivative(f, _Request("jacobian", _argnums(frame, argnums), mode=mode.object))


def _hessian(frame: Frame, f: Object, argnums: Object = _FIRST) -> Object:
    return _derivative(f, _Request("hessian", _argnums(frame, argnums)))


def _jvp(
    frame: Frame, f: Object, args: Object, tangents: Object, batched: Object = _FALSE
) -> Object:
    primals, given = _items(frame, args), _items(frame, tangents)
    if len(primals) != len(given):
        raise frame.refusal("jvp takes one tangent for each argument", "None marks a constant")
    varied = [k for k, tangent in enumerate(given) if tangent != NONE]
    made, linear = linearise(frame, f, primals, {}, varied)
    moving = tuple_of(given[k] for k in varied)
    return tuple_of(staged.value_and_tangent(made, linear, moving, _flag(frame, batched)))


def _hvp(frame: Frame, f: Object, args: Object, vector: Object, argnums: Object = _FIRST) -> Object:
    primals, request = _items(frame, args), _Request("grad", _argnums(frame, argnums))
    varied = locate(frame, f, primals, {}, request.argnums)
    made, linear = linearise(frame, _derivative(f, request), primals, {}, varied)
    return staged.value_and_tangent(made, linear, vector, batched=False)[1]


def _vjp(
    frame: Frame, f: Object, *args: Object, argnums: Object = NONE, has_aux: Object = _FALSE
) -> Object:
    varied: Any = [k for k, arg in enumerate(args) if float_leaves(kind_of(arg))]
    if argnums != NONE:
        named = _argnums(frame, argnums)
        varied = locate(frame, f, args, {}, named if isinstance(named, tuple) else (named,))
    made, linear = linearise(frame, f, args, {}, varied, _flag(frame, has_aux))
    on_entry = copies(frame.b, made.leaves)
    results = linear.evaluate(frame.b, made.leaves, dry_run=False)
    outputs = [results[k] for k in linear.outputs]
    pullback = Compound(Pullback, (_static(linear), _bundle(on_entry), _bundle(outputs)))
    value = made.finish(results)
    if not _flag(frame, has_aux):
        return tuple_of([value, pullback])
    value, aux = _items(frame, value)
    return tuple_of([value, pullback, aux])


def _pull_back(frame: Frame, pullback: Compound, seed: Object, batched: bool) -> Object:
    linear, leaves, outputs = pullback.items
    kept = ir_values(leaves), ir_values(outputs)
    return staged.pull_back(frame, _described(linear), *kept, seed, batched)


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
        raise frame.refusal("compiled code cannot hold a sparse Jacobian", hint)


emits(_jit)(_jit)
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
