"""Takes over each operator and library call that meets a complex value, or a complex dtype."""

import ast
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from retrograd.frontend.arrays.lazy import is_array
from retrograd.frontend.arrays.loop_nests import Index, computed
from retrograd.frontend.core.frame import Frame, PathEnds
from retrograd.frontend.core.operations import items_of, set_item
from retrograd.frontend.core.values import (
    Instance,
    LazyArray,
    Number,
    Object,
    class_of,
    has_sort,
    is_sequence,
    python_constant,
    what,
)
from retrograd.frontend.intrinsics.complexes.lazy import complex_elementwise
from retrograd.frontend.intrinsics.complexes.parts import (
    IMAG,
    REAL,
    as_scalar,
    complex_dtype,
    holds_complex,
    is_complex,
    is_python,
    pair,
    part,
    part_dtype,
    part_type,
    python_class,
)
from retrograd.frontend.intrinsics.complexes.protocols import EMITTERS
from retrograd.frontend.python.calls import call, call_lazily
from retrograd.ir.nodes import Const, Value, const
from retrograd.ir.types import is_float
from retrograd.library.complex_forms import FORMS, Treatment
from retrograd.library.complexes import arrays, elementary
from retrograd.library.registry import OVERRIDES
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import ComplexSort

_Keywords = Mapping[str, Object]

_OPERATORS: dict[object, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_BUILTINS = {id(abs): np.absolute, id(pow): np.power}
_EVERYTHING = Static(...)


@dataclass(frozen=True, slots=True)
class _Magnitude:
    """The `compute` of `abs(z)`. Its square needs no root, and so has its curvature at zero."""

    compute: Any
    squared: LazyArray

    def __call__(self, index: Index, elements: Sequence[Object]) -> Value:
        value: Value = self.compute(index, elements)
        return value


def _override(frame: Frame, target: Any, args: Sequence[Object], keywords: _Keywords) -> Any:
    if target is ast.AugAssign:
        return _in_place(frame, *args)
    if target is np.ndarray.__array__:
        return _from_list(frame, args[0])
    is_growing = bool(args) and isinstance(args[0], Instance) and class_of(args[0]) is list
    if is_growing and (target is np.array or target is np.asarray):
        args = [_from_list(frame, args[0]) or args[0], *args[1:]]
    if isinstance(target, type) and issubclass(target, ast.AST):
        return None if target is ast.Subscript else _operator(frame, target, args)
    given, form = (*args, *keywords.values()), FORMS.get(id(target))
    has_values = any(map(holds_complex, given)) or bool(form and form.of_reals)
    if not has_values and all(complex_dtype(each) is None for each in given):
        return None
    if id(target) in EMITTERS:
        try:
            return EMITTERS[id(target)](frame, *args, **keywords)
        except TypeError as error:
            raise frame.refusal(f"{what(Static(target))}: {error}", "check the arguments") from None
    if id(target) in _BUILTINS:
        return _ufunc(frame, _BUILTINS[id(target)], args, keeps_python=True)
    if form is None:
        if not is_numerical(target):
            return None
        if has_values:
            message = f"{what(Static(target))} of complex values is not supported in compiled code"
            raise frame.refusal(message, "apply it to .real, .imag or abs()")
    elif form.treatment is Treatment.GENERIC and not holds_complex(keywords.get("out", NONE)):
        return None
    if (out := keywords.get("out", NONE)) != NONE:
        rest = {name: value for name, value in keywords.items() if name != "out"}
        set_item(frame, out, _EVERYTHING, call(frame, Static(target), [*args], rest))
        return out
    if form is None or (form.treatment is Treatment.LINEAR and not has_values):
        real = _with_part_dtype(frame, target, args, keywords)
        return pair(frame, real, part(frame, real, IMAG))
    if form.treatment is Treatment.LINEAR:
        return _linear(frame, target, args, keywords)
    if form.treatment is Treatment.MULTILINEAR:
        return _multilinear(frame, target, args, keywords)
    if not isinstance(target, np.ufunc):
        return call(frame, Static(form.formula), [*args], keywords)
    if len(args) == target.nin + 1:
        return _override(frame, target, args[:-1], {**keywords, "out": args[-1]})
    if keywords or len(args) != target.nin:
        message = f"{what(Static(target))} of complex values takes only its operands and `out`"
        raise frame.refusal(message, "use np.where and astype for the rest")
    return _ufunc(frame, target, args, keeps_python=False)


OVERRIDES.append(_override)


def _from_list(frame: Frame, items: Object) -> Object | None:
    """A list whose length is known only at run time, as an array, if it holds complex values."""
    found = False
    with frame.b.inside(frame.b.block(conditional=True)), suppress(PathEnds):  # only for its kind
        found = holds_complex(items_of(frame, items).item(const(0)))
    return call(frame, Static(arrays.from_list), [items]) if found else None


def is_numerical(target: Any) -> bool:
    """Whether it is NumPy's or SciPy's. Python's own functions treat values alike."""
    if isinstance(target, type) and issubclass(target, np.complexfloating):
        return False
    module = getattr(getattr(target, "__objclass__", target), "__module__", None) or ""
    return isinstance(target, np.ufunc) or module.partition(".")[0] in ("numpy", "scipy")


def _operator(frame: Frame, op: type, operands: Sequence[Object]) -> Object | None:
    first, last = operands[0], operands[-1]
    compute = first.compute if isinstance(first, LazyArray) else None
    if isinstance(compute, _Magnitude) and op is ast.Pow and python_constant(last) == 2:
        return compute.squared
    if not any(map(is_complex, operands)) and not (
        any(map(is_array, operands)) and any(map(holds_complex, operands))
    ):
        return None
    is_label = any(isinstance(each, Static) and not is_python(each) for each in operands)
    if op in (ast.Is, ast.IsNot, ast.In, ast.NotIn) or is_label:
        return None
    if op not in _OPERATORS:
        raise frame.refusal(
            "this operator is not defined for complex values", "apply it to .real, .imag or abs()"
        )
    return _ufunc(frame, _OPERATORS[op], operands, keeps_python=True)


def _ufunc(frame: Frame, ufunc: np.ufunc, operands: Sequence[Object], keeps_python: bool) -> Object:
    def scalar(formula: object, *scalars: Object) -> Object:
        type = part_type(*scalars)
        if formula is elementary.power and _is_fixed(scalars[1]):
            formula = elementary.fixed_power
        result = call(frame, Static(formula), [as_scalar(frame, each, type) for each in scalars])
        if not (keeps_python and all(map(is_python, scalars))):
            return result
        if isinstance(result, Number):
            return Number(result.value)
        return as_scalar(frame, result, type, weak=True)

    operands = [
        call(frame, Static(np.array), [each]) if is_sequence(each) else each for each in operands
    ]
    result = complex_elementwise(frame, partial(scalar, FORMS[id(ufunc)].formula), *operands)
    if ufunc is np.absolute and isinstance(result, LazyArray):
        square = complex_elementwise(
            frame, partial(scalar, elementary.squared_magnitude), *operands
        )
        assert isinstance(square, LazyArray)
        return replace(result, compute=_Magnitude(result.compute, square))
    return result


def _is_fixed(x: Object) -> bool:
    """Whether it is a real number that cannot have a derivative."""
    return isinstance(x, Number) and (isinstance(x.value, Const) or not is_float(x.type))


def _in_place(frame: Frame, z: Object, op: Any, operand: Object) -> Object | None:
    if not has_sort(z, ComplexSort) or python_class(z) is not np.ndarray:
        return None
    if op.object in (ast.Add, ast.Sub):
        update = arrays.add_to if op.object is ast.Add else arrays.subtract_from
        call(frame, Static(update), [z, operand])
        return z
    if op.object is ast.MatMult:
        result: Object | None = call(frame, Static(np.matmul), [z, operand])
    else:
        result = _operator(frame, op.object, [z, operand])
    assert result is not None
    set_item(frame, z, _EVERYTHING, result)
    return z


def _with_part_dtype(
    frame: Frame, target: object, args: Sequence[Object], named: _Keywords
) -> Object:
    """The call, with the dtype of the parts in place of a complex one."""

    def real(value: Object) -> Object:
        return value if (dtype := complex_dtype(value)) is None else Static(part_dtype(dtype))

    return call(frame, Static(target), [*map(real, args)], {k: real(v) for k, v in named.items()})


def _linear(frame: Frame, target: object, args: Sequence[Object], named: _Keywords) -> Object:
    others = (*args[1:], *named.values())
    if not args or any(map(holds_complex, others)) or "initial" in named:
        message = f"{what(Static(target))} takes complex values only as its first argument"
        raise frame.refusal(message, "pass the array by position, and add the rest afterwards")
    z = args[0] if target is np.sum else computed(frame, args[0])
    real = _with_part_dtype(frame, target, [part(frame, z, REAL), *args[1:]], named)
    dtypes = [each for each in others if isinstance(each, Static) and each != NONE]
    if any(isinstance(d.object, type | np.dtype) and complex_dtype(d) is None for d in dtypes):
        return real  # a real dtype drops the imaginary part
    return pair(
        frame, real, _with_part_dtype(frame, target, [part(frame, z, IMAG), *args[1:]], named)
    )


def _multilinear(frame: Frame, target: object, args: Sequence[Object], named: _Keywords) -> Object:
    """(a + ib)(c + id)  ->  ac - bd + i(ad + bc)"""
    args = [computed(frame, arg) for arg in args]
    terms: list[list[Object]] = [[], [], [], []]  # by their power of i
    for choice in itertools.product(*((REAL, IMAG) if holds_complex(a) else (REAL,) for a in args)):
        factors = [part(frame, arg, which) for arg, which in zip(args, choice, strict=True)]
        terms[sum(choice) % 4].append(call(frame, Static(target), factors, named))

    def total(added: Sequence[Object], taken: Sequence[Object]) -> Object:
        def step(ufunc: np.ufunc, x: Object, y: Object) -> Object:
            return call_lazily(frame, Static(ufunc), [x, y], {})

        return reduce(partial(step, np.subtract), taken, reduce(partial(step, np.add), added))

    return pair(frame, total(terms[0], terms[2]), total(terms[1], terms[3]))
