"""Draws from a generator. They are constants of the function, and its state is ordinary memory."""

from typing import Any

import numpy as np

from retrograd.library.primitives import constant, flat, native, state_of, strictly
from retrograd.library.random.states import HAS_SPARE
from retrograd.library.registry import Arrays, internal, internal_on


@internal
def draw(rng: Any, name: str, dtype: Any, size: Any, *parameters: Any) -> Any:
    """From a distribution of `runtime/natives.py`: a Python number, or an array."""
    state, shape = state_of(rng), result_shape(size, *parameters)
    state[HAS_SPARE] &= 1  # which changes nothing, but shows the race check a certain write
    result = np.empty(() if shape is None else shape, dtype)
    if sum(np.ndim(each) for each in parameters) == 0:
        native(name, state, result, result.size, *[np.asarray(p)[()] for p in parameters])
    else:
        columns, cells = [flat(np.full(shape, each)) for each in parameters], result.reshape(-1)
        for k in range(len(cells)):
            native(name, state, cells[k:], 1, *[column[k] for column in columns])
    return result[()].item() if shape is None else result


@internal
def one_by_one(sample: Any, rng: Any, dtype: Any, size: Any, *parameters: Any) -> Any:
    """As `draw`, from a function of the generator and of one number for each parameter."""
    given, shape = [_fixed(np.asarray(p)) for p in parameters], result_shape(size, *parameters)
    if shape is None:
        return dtype(strictly(sample, rng, *[np.asarray(each)[()].item() for each in given]))
    result, columns = np.empty(shape, dtype), [flat(np.full(shape, each)) for each in given]
    cells = result.reshape(-1)
    for k in range(len(cells)):
        cells[k] = strictly(sample, rng, *[column[k].item() for column in columns])
    return result


@internal
def _fixed(values: Any) -> Any:
    return constant(values) if values.dtype.kind == "f" else values


@internal
def result_shape(size: Any, *parameters: Any) -> Any:
    """None for one number."""
    common = np.broadcast_shapes(*[np.shape(each) for each in parameters])
    if size is None:
        return common if common else None
    shape = tuple(size) if isinstance(size, tuple | list) else (size,)
    if np.broadcast_shapes(common, shape) != shape:
        raise ValueError(f"Output size {shape} is not compatible with the parameters' {common}")
    return shape


@internal_on(Arrays.ELEMENTWISE)
def _affine(loc: Any, scale: Any, standard: Any) -> Any:
    return float(loc) + float(scale) * float(standard)


@internal
def affine(loc: Any, scale: Any, standard: Any) -> Any:
    """Rounded twice, as NumPy's is."""
    return strictly(_affine, loc, scale, standard)


@internal
def located(rng: Any, name: str, size: Any, loc: Any, scale: Any, *standard: Any) -> Any:
    """`loc + scale * z`, which carries the derivative."""
    require_not_negative(scale, "scale")
    return affine(loc, scale, draw(rng, name, float, result_shape(size, loc, scale), *standard))


@internal
def require_not_negative(values: Any, name: str) -> None:
    if np.any(np.less(values, 0)) if np.ndim(values) else values < 0:
        raise ValueError(f"{name} < 0")


@internal
def require_positive(values: Any, name: str) -> None:
    if not np.all(np.greater(values, 0)):
        raise ValueError(f"{name} <= 0 or {name} is NaN")


@internal
def shuffled_range(count: int, up_to: Any) -> Any:
    """Fisher and Yates's shuffle. `up_to(k)` draws an integer from 0 to k."""
    order = np.arange(count)
    shuffle_tail(order, 1, up_to)
    return order


@internal
def shuffle_tail(order: Any, first: int, up_to: Any) -> None:
    for i in range(len(order) - 1, first - 1, -1):
        j = up_to(i)
        order[i], order[j] = order[j], order[i]
