"""Calls of what Numba's decorators have made, and of Numba's own functions and types.

Only a program that uses Numba gets here, so it is taken from among the modules that are loaded.
"""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from retrograd.frontend.arrays.assignment import assign_output
from retrograd.frontend.arrays.creation import from_sequence
from retrograd.frontend.arrays.lazy import as_array, broadcasts_to, converted, elementwise
from retrograd.frontend.arrays.loop_nests import computed, stored
from retrograd.frontend.core.conversions import as_number
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Function,
    NdArray,
    Number,
    Object,
    class_of,
    has_sort,
    is_sequence,
    literal,
    python_constant,
    tuple_of,
    what,
)
from retrograd.frontend.intrinsics.numba.stencils import apply_stencil
from retrograd.frontend.objects.iterators import unpack
from retrograd.frontend.python.actions import INERT
from retrograd.frontend.python.calls import Keywords, bind_function, call, call_function
from retrograd.frontend.python.scalars import numba as numba_arithmetic
from retrograd.frontend.source.definitions import keeping_generated_source
from retrograd.frontend.source.numba_objects import (
    Declarations,
    compiled_class,
    dtype_named_by,
    is_numba_object,
    overloads_of,
)
from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import Layout, Scalar
from retrograd.language.loops import prange
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import COMPLEX

_UNDECLARED = Declarations()
_UNFIT = 1000  # the cost of an argument that cannot be converted


@emits(is_numba_object)
def call_numba(frame: Frame, callee: Static, /, *args: Object, **keywords: Object) -> Object:
    known, numba = callee.object, sys.modules["numba"]
    name = getattr(known, "__name__", "")
    if not is_numba_object(known):
        return _overloaded(frame, known, args, keywords)
    if hasattr(known, "gufunc_builder"):
        return _generalised(frame, known, [*args, *keywords.values()])
    if hasattr(known, "_dispatcher"):
        return _vectorised(frame, known, args, keywords)
    if hasattr(known, "py_func"):
        return _jitted(frame, known, args, keywords)
    if hasattr(known, "kernel_ir"):
        return apply_stencil(frame, known, args, **keywords)
    if hasattr(known, "_pyfunc"):  # a `cfunc`
        return _with_signature(frame, known._pyfunc, known._sig, args, _UNDECLARED)
    if known is numba.objmode:
        return INERT
    if name == "to_fixed_tuple" and isinstance(count := python_constant(args[-1]), int):
        return tuple_of(unpack(frame, args[0], count))
    if dtype_named_by(known) is not None and len(args) == 1:
        return numba_arithmetic.converted(frame, as_number(frame, args[0]), known)
    if isinstance(known, type) and compiled_class(known) is not known:
        return call(frame, Static(compiled_class(known)), [*args], keywords)
    if known is numba.get_num_threads:
        return literal(frame.session.environment.guard(name, known))
    if known is numba.get_thread_id:  # the race check then guards what each thread would have owned
        return literal(0)
    if name in ("literal_unroll", "literally"):
        return args[0]
    if name in ("empty_list", "empty"):  # of a typed list or dict, whose types are inferred here
        return call(frame, Static(dict if name == "empty" else list), [])
    if (
        plain := {"prange": prange, "pndindex": np.ndindex, "List": list, "Dict": dict}.get(name)
    ) is None:
        message = f"{what(callee)} is not supported in compiled code"
        raise frame.refusal(message, "write it with Python's and NumPy's functions")
    return call(frame, Static(plain), [*args], keywords)


def _jitted(frame: Frame, dispatcher: Any, args: Sequence[Object], keywords: Keywords) -> Object:
    function = dispatcher.py_func
    if dispatcher.targetoptions.get("forceobj"):
        return call_function(frame, function, [*args], keywords)
    declarations = Declarations(tuple(dispatcher.locals.items()))
    if dispatcher._can_compile or not (signatures := dispatcher.nopython_signatures):
        return call_function(frame, function, [*args], keywords, declarations)
    _, values = bind_function(frame, function, [*args], keywords)
    best = min(signatures, key=lambda each: sum(map(_cost, values, each.args)))
    return _with_signature(frame, function, best, values, declarations)


def _with_signature(
    frame: Frame, function: Any, signature: Any, args: Sequence[Object], declarations: Declarations
) -> Object:
    values = list(map(partial(numba_arithmetic.converted, frame), args, signature.args))
    result = call_function(frame, function, values, {}, declarations)
    return numba_arithmetic.converted(frame, result, signature.return_type)


def _cost(value: Object, wanted: Any) -> int:
    """How far a value is from a declared type: exact, safely converted, or unsafely."""
    if isinstance(value, NdArray):
        is_same = getattr(wanted, "ndim", None) == value.type.rank
        return 0 if is_same and dtype_named_by(wanted.dtype) == value.element.dtype else _UNFIT
    if not isinstance(value, Number):
        return 0
    if (dtype := dtype_named_by(wanted)) is None:
        return _UNFIT
    own = value.type.dtype
    return (own != dtype) + (own.kind != dtype.kind) + 16 * (not np.can_cast(own, dtype))


def _loop_for(frame: Frame, loops: Sequence[str], inputs: Sequence[Object]) -> list[Scalar]:
    """The types of the first of a ufunc's loops, such as "ld->d", that can take these inputs."""
    given = [
        x.type.dtype if isinstance(x, Number) else as_array(frame, x).element.dtype for x in inputs
    ]
    for loop in loops:
        codes = loop.replace("->", "")
        if all(map(np.can_cast, given, codes)):
            return [Scalar.of(np.dtype(code)) for code in codes]
    listed = " and ".join(map(what, inputs))
    raise frame.refusal(f"no signature of this ufunc takes {listed}", "convert the arguments")


def _vectorised(frame: Frame, ufunc: Any, args: Sequence[Object], keywords: Keywords) -> Object:
    function, b = ufunc._dispatcher.py_func, frame.b

    def at_element(*numbers: Object) -> Object:
        if not (ufunc._frozen and ufunc.types):
            return call_function(frame, function, [*numbers], {}, _UNDECLARED)
        *types, out = _loop_for(frame, ufunc.types, numbers)
        values = (
            b.coerce(as_number(frame, x).value, t) for x, t in zip(numbers, types, strict=True)
        )
        result = call_function(frame, function, [Number(v, False) for v in values], {}, _UNDECLARED)
        return Number(b.coerce(as_number(frame, result).value, out), weak=False)

    result = elementwise(frame, at_element, *args[: ufunc.nin])
    outputs = (*args[ufunc.nin :], *keywords.values())
    return assign_output(frame, outputs[0], result) if outputs else computed(frame, result)


def _generalised(frame: Frame, gufunc: Any, args: list[Object]) -> Object:
    """`@guvectorize`: the function runs on the last axes, for each index of the others."""
    b, builder = frame.b, gufunc.gufunc_builder
    inputs, outputs = (
        [re.findall(r"\w+", group) for group in re.findall(r"\((.*?)\)", side)]
        for side in builder.signature.split("->")
    )
    arrays = [each if isinstance(each, NdArray) else from_sequence(frame, each) for each in args]
    loops = [] if gufunc.is_dynamic else gufunc.types
    types = _loop_for(frame, loops, arrays[: len(inputs)]) if loops else [a.element for a in arrays]
    for k, (array, type) in enumerate(zip(arrays[: len(inputs)], types, strict=False)):
        arrays[k] = array if array.element == type else stored(frame, converted(frame, array, type))
    extents, outer = _extents(frame, arrays, inputs + outputs)
    if len(types) < len(inputs + outputs) or any(
        n not in extents for axes in outputs for n in axes
    ):
        raise frame.refusal(
            "the outputs of this gufunc cannot be inferred", "pass them as arguments"
        )
    for axes, type in list(zip(inputs + outputs, types, strict=True))[len(arrays) :]:
        arrays.append(NdArray(b.alloc(type, [*outer, *(extents[name] for name in axes)])))
    declared = next(iter(builder.nb_func.overloads), None) if loops else None

    def core(index: tuple[Value, ...], k: int, axes: list[str]) -> Object:
        view = arrays[k].value
        for position in index[len(index) - (arrays[k].type.rank - len(axes)) :]:
            position = b.emit(ops.SELECT, b.emit(ops.EQ, b.dim(view, 0), 1), 0, position)
            view = b.emit(ops.PICK, view, position, attr=0)
        if axes:
            return NdArray(view)
        if k >= len(inputs) or (declared and hasattr(declared.args[k], "ndim")):
            return NdArray(b.emit(ops.EXPAND, view, 1, attr=0))
        return Number(b.load(view, ()), weak=False)

    def run(index: tuple[Value, ...]) -> None:
        cores = [core(index, k, axes) for k, axes in enumerate(inputs + outputs)]
        call_function(frame, builder.py_func, cores, {}, _UNDECLARED)

    b.for_each(outer, run)
    results = [a if a.type.rank else as_number(frame, a) for a in arrays[len(inputs) :]]
    return results[0] if len(results) == 1 else tuple_of(results) if results else NONE


def _extents(
    frame: Frame, arrays: Sequence[NdArray], layouts: Sequence[list[str]]
) -> tuple[dict[str, Value], list[Value]]:
    """The extent of each named axis, and the shape to which the other axes broadcast."""
    b, named, outer = frame.b, dict[str, Value](), list[Value]()
    for array, axes in zip(arrays, layouts, strict=False):
        shape = b.shape(array.value)
        if (split := len(shape) - len(axes)) < 0:
            frame.fail(ValueError, "an operand of the gufunc does not have enough dimensions")
        for name, extent in zip(axes, shape[split:], strict=True):
            same = b.emit(ops.EQ, named.setdefault(name, extent), extent)
            b.check(same, ValueError, f"the operands differ in their core dimension {name}")
        outer[:0] = [const(1)] * (split - len(outer))
        for axis, extent in enumerate(shape[:split], len(outer) - split):
            outer[axis] = b.emit(ops.SELECT, b.emit(ops.EQ, outer[axis], 1), extent, outer[axis])
            fits = broadcasts_to(frame, extent, outer[axis])
            b.check(fits, ValueError, "operands could not be broadcast together")
    return named, outer


def _overloaded(frame: Frame, stub: Any, args: Sequence[Object], keywords: Keywords) -> Object:
    """`@overload`: the first implementation that is offered for these types."""
    for template in overloads_of(stub):
        for is_literal in (template.prefer_literal, not template.prefer_literal):
            typed = partial(_numba_type, frame, is_literal=is_literal)
            named = {name: typed(value) for name, value in keywords.items()}
            if chosen := _offered(template._overload_func, *map(typed, args), **named):
                return call_function(frame, chosen, [*args], keywords, _UNDECLARED)
    listed = " and ".join(map(what, args))
    raise frame.refusal(f"no overload of {what(Static(stub))} takes {listed}", "check the types")


@lru_cache(maxsize=1024)
def _offered(choose: Any, /, *types: Any, **named: Any) -> Any:
    """An overload's implementation for these types, or None. Any exception declines them."""
    with suppress(Exception), keeping_generated_source():
        chosen = choose(*types, **named)
        return chosen[1] if isinstance(chosen, tuple) else chosen  # after its signature
    return None


def _numba_type(frame: Frame, value: Object, is_literal: bool) -> Any:
    numba = sys.modules["numba"]
    types, typed = numba.types, partial(_numba_type, frame, is_literal=is_literal)
    known = value.object if isinstance(value, Static) else python_constant(value)
    if is_literal and isinstance(known, int | str):
        return types.literal(known)
    if isinstance(value, Static):
        with suppress(ValueError):
            return numba.typeof(known)
    if isinstance(value, Static) or has_sort(value, Function | Closure):
        return types.Dummy("function")
    if isinstance(value, Number):
        return numba.from_dtype(value.type.dtype)
    if isinstance(value, NdArray) and not value.listed:
        layout = "C" if value.type.layout is Layout.CONTIGUOUS else "A"
        return types.Array(numba.from_dtype(value.element.dtype), value.type.rank, layout)
    if isinstance(value, Compound) and value.sort == COMPLEX:
        part = typed(value.items[0])
        return part.copy(dtype=types.complex128) if hasattr(part, "ndim") else types.complex128
    if is_sequence(value) and class_of(value) is not list:
        return types.BaseTuple.from_types([*map(typed, value.items)], class_of(value))
    raise frame.refusal(f"an overload cannot be chosen for {what(value)}", "pass arrays and tuples")
