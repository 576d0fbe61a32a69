"""Compiled functions as JAX operators."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from retrograd.interop.operators import Foreign, Operator, Stamper
from retrograd.interop.templates import Spec, assembled
from retrograd.runtime.cuda.dlpack import is_on_gpu
from retrograd.runtime.subnormals import keeping_subnormals
from retrograd.trees.flatten import native_copy
from retrograd.trees.kinds import CompoundKind, Kind, leaf_types
from retrograd.trees.sorts import COMPLEX
from retrograd.trees.subclasses import require_plain_array
from retrograd.trees.walk import fold, joined

__all__ = ["wrap"]

_apply = Primitive("retrograd")
_apply.multiple_results = True


class JaxOperator(Foreign):
    def __init__(self, function: Callable[..., Any], result_shape: Any) -> None:
        super().__init__(function)
        self._result_shape = result_shape

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        operator, operands = self._operator(args, keywords, jax.Array)
        operands = list(map(_as_jax, operands))
        specs = _specs(operands)
        kind, stated = operator.structure(specs), self._result_shape
        if stated is not None:
            stated = stated(*args, **keywords) if callable(stated) else stated
            operator = replace(operator, stated=_stated(stated, kind, operator.inferred(specs)))
        stamp = _apply.bind(*operands, operator=Stamper(operator.template))
        return assembled(kind, _apply.bind(*operands, *stamp, operator=operator), jax.lax.complex)


def wrap(f: Callable[..., Any], result_shape: Any = None) -> Callable[..., Any]:
    """`f` as a pure function of JAX arrays, for `jit`, `grad`, `jvp`, `vmap` and the rest.

    `result_shape` is needed only if a result's shape depends on the contents of arrays. It is a
    shape or a `ShapeDtypeStruct`, a tuple of those, or a function of the arguments that gives them.

    >>> import jax
    >>> cube = rg.interop.jax.wrap(lambda x: x**3)
    >>> float(jax.jit(jax.grad(cube))(2.0))
    12.0
    """
    return JaxOperator(f, result_shape)


def _as_jax(array: Any) -> Any:
    """An ndarray is copied, since it could change before the backward pass."""
    if not isinstance(array, np.ndarray):
        return jax.numpy.asarray(array)
    require_plain_array(array)
    return jax.numpy.asarray(native_copy(array))


def _specs(arrays: Sequence[Any]) -> list[Spec]:
    return [Spec(tuple(each.shape), np.dtype(each.dtype)) for each in arrays]


def _stated(result_shape: Any, kind: Kind, inferred: Sequence[Spec]) -> tuple[Spec, ...]:
    def is_shape(each: Any) -> bool:
        return isinstance(each, tuple) and all(isinstance(n, int | np.integer) for n in each)

    leaves = jax.tree_util.tree_leaves(result_shape, is_leaf=is_shape)
    shapes = [getattr(leaf, "shape", leaf) for leaf in leaves]
    widths = fold(kind, lambda leaf: [1] * len(leaf_types(leaf)), _widths)
    ranks = [len(inferred[end - 1].shape) for end in accumulate(widths)]
    if not all(map(is_shape, shapes)) or list(map(len, shapes)) != ranks:
        raise ValueError(f"result_shape is {result_shape!r}, but the results have ranks {ranks}")
    shapes = [shape for shape, width in zip(shapes, widths, strict=True) for _ in range(width)]
    return tuple(Spec(shape, spec.dtype) for shape, spec in zip(shapes, inferred, strict=True))


def _widths(kind: CompoundKind, items: list[list[int]]) -> list[int]:
    """How many of the operator's results each of the caller's takes."""
    return [2] if kind.sort == COMPLEX else joined(kind, items)


def _evaluate(*operands: Any, operator: Operator) -> list[Any]:
    arrays = (each if is_on_gpu(each) else np.asarray(each) for each in operands)
    return list(map(jax.numpy.asarray, operator(*arrays)))


def _abstract(*operands: Any, operator: Operator) -> list[Any]:
    results = operator.results(_specs(operands))
    if any(None in spec.shape for spec in results):
        shapes = ", ".join(str(spec.shape).replace("None", "?") for spec in results)
        raise TypeError(
            f"JAX needs the shapes of the results, {shapes}, which depend on the values of arrays;"
            " pass sizes as Python ints (with static_argnums), or give result_shape to wrap"
        )
    canonical = jax.dtypes.canonicalize_dtype
    return [jax.core.ShapedArray(spec.shape, canonical(spec.dtype)) for spec in results]


def _call_back(*operands: Any, operator: Operator) -> Any:
    results = _abstract(*operands, operator=operator)

    @keeping_subnormals()
    def run(*arrays: Any) -> list[Any]:
        found = zip(operator(*map(np.asarray, arrays)), results, strict=True)
        return [array.astype(result.dtype, copy=False) for array, result in found]

    return jax.pure_callback(run, results, *operands)


def _push_forward(operands: Sequence[Any], tangents: Sequence[Any], operator: Operator) -> Any:
    results = _apply.bind(*operands, operator=operator)
    wrt = [k for k, each in enumerate(tangents) if _is_live(each)]
    outputs = [k for k, each in enumerate(results) if each.dtype.kind == "f"]
    found = _derive(_knowing(operator, results), False, wrt, outputs, operands, tangents)
    zeros = (ad.Zero(jax.typeof(each).to_tangent_aval()) for each in results)
    return results, [found.get(k, zero) for k, zero in enumerate(zeros)]


def _knowing(operator: Operator, results: Sequence[Any]) -> Operator:
    """Outside `jit` the results are at hand, so their tangents' shapes need no inferring."""
    if operator.derivatives:
        return operator
    specs = [Spec(spec.shape[len(operator.batch) :], spec.dtype) for spec in _specs(results)]
    return replace(operator, stated=tuple(specs))


def _transpose(adjoints: Sequence[Any], *operands: Any, operator: Operator) -> list[Any]:
    """A derivative is linear in its incoming values, and its transpose is the other mode."""
    unknown = [k for k, each in enumerate(operands) if ad.is_undefined_primal(each)]
    last = operator.derivatives[-1] if operator.derivatives else None
    if last is None or unknown[0] < (count := len(operands) - len(last.incoming)):
        raise TypeError("a wrapped function cannot be transposed; use jax.vjp")
    given = {k: each for k, each in zip(last.outgoing, adjoints, strict=True) if _is_live(each)}
    asked = [last.incoming[k - count] for k in unknown]
    wrt, outputs = (list(given), asked) if last.reverse else (asked, list(given))
    inner = replace(operator, derivatives=operator.derivatives[:-1])
    found = _derive(inner, not last.reverse, wrt, outputs, operands[:count], given)
    return [*[None] * count, *map(found.get, last.incoming)]


def _derive(
    operator: Operator,
    reverse: bool,
    wrt: Sequence[int],
    outputs: Sequence[int],
    operands: Sequence[Any],
    incoming: Any,
) -> dict[int, Any]:
    if not (wrt and outputs):
        return {}
    derived = operator.derived(reverse, wrt, outputs)
    last = derived.derivatives[-1]
    found = _apply.bind(*operands, *(incoming[k] for k in last.incoming), operator=derived)
    return dict(zip(last.outgoing, found, strict=True))


def _is_live(derivative: Any) -> bool:
    return type(derivative) is not ad.Zero and jax.typeof(derivative).dtype != jax.dtypes.float0


def _batch(operands: Sequence[Any], axes: Sequence[int | None], operator: Operator) -> Any:
    pairs = list(zip(operands, axes, strict=True))
    size = next(each.shape[axis] for each, axis in pairs if axis is not None)
    leading = [
        jax.lax.broadcast(each, (size,)) if axis is None else jax.numpy.moveaxis(each, axis, 0)
        for each, axis in pairs
    ]
    results = _apply.bind(*leading, operator=operator.batched(size))
    return results, [0] * len(results)


_apply.def_impl(_evaluate)
_apply.def_abstract_eval(_abstract)
mlir.register_lowering(_apply, mlir.lower_fun(_call_back, multiple_results=True))
ad.primitive_jvps[_apply] = _push_forward
ad.primitive_transposes[_apply] = _transpose
batching.primitive_batchers[_apply] = _batch
