"""Loads, stores and views of differentiated arrays, and plain memory that becomes differentiated.

Note [Adoption]. In `a = np.zeros(n); a[i] = x`, ndarrays on the memory already exist. The store
moves the contents to a buffer, and hooks `lift` any such ndarray to its window on that. Meanwhile
the memory holds a NaN of a known pattern, so a read that no hook saw cannot give a plausible
number, and a write that none saw is noticed. The contents go back when the run ends.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from operator import is_not, itemgetter
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.interpreted import graph, places
from retrograd.interpreted.elementwise import NUMBERS, SAME, apply
from retrograd.interpreted.graph import ACTIVE, Array, Buffer, Scalar, constant, plain
from retrograd.interpreted.places import NDArray
from retrograd.interpreted.records import float_fields, is_records, window_in
from retrograd.interpreted.runs import refusal, running

_POISON = np.array(0x7FFA_D0B7_E000_0000, np.uint64).view(np.float64)[()]
_SEQUENCES = frozenset({list, tuple})
_BASIC = frozenset({int, slice, type(None), type(...), np.int64, np.int32})
_ELEMENTS = NUMBERS | ACTIVE | {np.ndarray}

conversions: list[Callable[..., Any]] = []  # how to call an `__array__`, which `calls` supplies
# By the identity of the ndarray that owns adopted memory: its parts, each with its buffer.
roots: dict[int, list[tuple[NDArray, Buffer]]] = {}
lifted: dict[int, Array] = {}  # by the identity of an ndarray, which each keeps as its handle


def lift(value: Any) -> Any:
    """The differentiated array that an ndarray on adopted memory stands for. Else the value."""
    if not roots or type(value) is not np.ndarray:
        return value
    if (found := lifted.get(id(value))) is not None:
        return found
    root = value if value.base is None else places.root_of(value)
    if (parts := roots.get(id(root))) is None or value.dtype.names:
        return value
    if root.dtype.names:
        if value.dtype.kind not in "fc" and value.dtype.itemsize < root.dtype.itemsize:
            return value
        windows = [(window_in(home, value), buffer) for home, buffer in parts]
    else:
        windows = [(places.Window.of(value, x), y) for x, y in parts if x.dtype == value.dtype]
    for window, buffer in windows:
        if window:
            is_whole = window == places.whole_window(buffer.data.shape)
            found = lifted[id(value)] = Array(buffer, None if is_whole else window.on(buffer.data))
            found.handle = value
            return found
    message = f"differentiated memory is read as {value.dtype} through an earlier view"
    raise refusal(message, "take the view after the store, or copy it")


def is_subclassed(value: Any) -> bool:
    return (cls := type(value)) is not np.ndarray and issubclass(cls, np.ndarray)


def bare(value: Any) -> Any:
    """`lift`, without any subclass of ndarray."""
    return lift(np.ndarray.view(value, np.ndarray) if is_subclassed(value) else value)


def is_adopted(array: Any) -> bool:
    """Of an ndarray of any class or dtype, or of one record."""
    if not roots or id(places.root_of(array)) not in roots:
        return False
    return bool(array.dtype.kind in "fc" or array.dtype.names)


def adopt(array: NDArray) -> Any:
    """Make an ndarray's memory differentiated. See Note [Adoption]."""
    if is_adopted(array):
        return bare(array)
    root, run = places.root_of(array), running()
    if not array.flags.writeable:
        raise ValueError("assignment destination is read-only")
    is_plain = (root.dtype == array.dtype or is_records(root)) and root.dtype.isnative
    if run is None or not (is_plain and root.flags.forc and root.flags.writeable):
        what = f"a {type(array).__name__} on memory of {root.dtype}"
        hint = "store it in a plain float array, such as one from np.zeros"
        raise refusal(f"a differentiated value is stored in {what}", hint)
    if any(_exports(each(), root) for each in run.exports):
        message = "a differentiated value is stored in an array that has a memoryview"
        raise refusal(message, "index the array itself")
    whole = np.asarray(root if root.flags.c_contiguous else root.T)
    homes = float_fields(whole.reshape(-1)) if is_records(root) else [whole]
    _take_over(root, [(home, Buffer(home.copy(), None, False)) for home in homes])
    return bare(array)


def _exports(view: Any, root: NDArray) -> bool:
    with suppress(ValueError):  # it has been released
        return view is not None and np.may_share_memory(view, root)
    return False


def _take_over(root: NDArray, parts: list[tuple[NDArray, Buffer]]) -> None:
    run: Any = running()
    roots[id(root)] = parts
    run.adopted.append(root)
    for home, buffer in parts:
        if buffer.home is None and home.flags.c_contiguous:
            buffer.home = home
        poison(home)


def mirrored(array: Array) -> NDArray:
    """An ndarray on adopted memory that stands for it."""
    buffer, home = array.buffer, array.buffer.home
    if home is None or not is_adopted(home):
        _take_over(home := np.empty_like(buffer.data), [(home, buffer)])
    return array.frame.on(home)


def plain_instance(array: Any) -> Any:
    """A copy of an instance of a subclass, or of records, with its present values."""
    numbers = np.asarray(array)
    made = np.array(plain(lift(numbers)))
    for own, given in zip(float_fields(made), float_fields(numbers), strict=True):
        own[...] = plain(lift(given))
    if not is_subclassed(array):
        return made if isinstance(array, np.ndarray) else made[()]
    made = made.view(type(array))
    getattr(made, "__dict__", {}).update(getattr(array, "__dict__", {}))
    return made


def poison(array: NDArray) -> None:
    array[...] = _POISON


def is_poisoned(value: Any) -> bool:
    """Whether it came of adopted memory by a way that no hook saw. NaNs keep their pattern."""
    array = np.asarray(value).real
    if array.dtype.kind != "f" or not (nans := np.isnan(array)).any():
        return False
    return bool(
        (np.abs(array[nans].astype(float)).view(np.uint64) == _POISON.view(np.uint64)).any()
    )


def give_back(adopted: list[NDArray]) -> bool:
    """Return contents to their memory. False if something else wrote to it meanwhile."""
    is_intact, buffers = True, set[int]()
    for root in adopted:
        for home, buffer in roots.pop(id(root)):
            is_intact &= bool(np.isnan(home).all())
            home[...] = buffer.data
            buffers.add(id(buffer))
    for key in [key for key, array in list(lifted.items()) if id(array.buffer) in buffers]:
        del lifted[key]
    return is_intact


def released(value: Any) -> Any:
    """What it is once the run has ended. Arrays that shared memory still do."""
    if type(value) is not Array:
        return plain(value)
    if value.handle is None:
        if (home := value.buffer.home) is None:
            home = value.buffer.home = value.buffer.data.copy()
        value.handle = value.window.on(home) if value.window else home
    return value.handle


def holds_active(value: Any) -> bool:
    """Whether a number, an array or a nest of lists of them is differentiated anywhere."""
    cls = type(value)
    if cls in _SEQUENCES:
        return not NUMBERS.issuperset(map(type, value)) and any(map(holds_active, value))
    if cls is np.ndarray:
        return holds_active(list(value.flat)) if value.dtype == object else is_adopted(value)
    return cls in ACTIVE or (issubclass(cls, np.ndarray | np.void) and is_adopted(value))


def values_of(value: Any) -> Any:
    """`plain`, throughout a nest of lists."""
    cls = type(value)
    if cls in _SEQUENCES:
        return cls([each.value if type(each) is Scalar else values_of(each) for each in value])
    if cls is np.ndarray and value.dtype == object:
        return values_of(value.tolist())
    if roots and (is_subclassed(value) or is_records(value)) and is_adopted(value):
        return plain_instance(value)
    return plain(lift(value))


def is_foreign(value: Any) -> bool:
    """Whether it is another library's array, which computes by methods written in Python."""
    cls = type(value)
    return cls not in ACTIVE and type(getattr(cls, "__array_ufunc__", None)) is FunctionType


def _converted(value: Any) -> Any:
    """What the `__array__` of a class written in Python gives, throughout a nest of sequences."""
    cls = type(value)
    if cls in _SEQUENCES:
        if _ELEMENTS.issuperset(map(type, value)):
            return value
        items = list(map(_converted, value))
        return items if any(map(is_not, items, value)) else value
    if cls in _ELEMENTS or isinstance(value, str | bytes | dict | np.generic | np.ndarray):
        return value
    if type(own := getattr(cls, "__array__", None)) is FunctionType:
        return conversions[0](own, value)
    is_sequence = own is None and hasattr(cls, "__len__") and hasattr(cls, "__getitem__")
    return _converted(list(value)) if is_sequence and cls is not range else value


def asarray(value: Any, dtype: Any = None) -> Any:
    """`np.asarray`, for anything that may hold differentiated values."""
    value = bare(value)
    if type(value) is Array:
        return value if dtype is None or value.value.dtype == dtype else cast(value, dtype)
    if type(value) is not np.ndarray and (given := _converted(value)) is not value:
        return asarray(given, dtype)
    if not holds_active(value):
        return np.asarray(value, dtype)
    if dtype is not None and np.dtype(dtype) == object:
        return _boxed(value)
    if is_records(value) and (dtype is None or dtype == value.dtype):
        return np.asarray(value)
    if dtype is not None and np.dtype(dtype).names:
        _store_records(made := np.array(values_of(value), dtype), value)
        return made
    data = np.array(values_of(value), dtype, order="C")
    if data.dtype == object and dtype is None:  # the numbers are among other things
        return value if type(value) is np.ndarray else _boxed(value)
    if data.dtype.kind not in "fc":
        return _truncated(data)
    found = Array(Buffer(data, None, False))
    _fill(found, value, 0, 0)
    return found


def _store_records(target: Any, value: Any) -> None:
    """`target[...] = value`, for a view of records."""
    if type(value) is list:
        for k, item in enumerate(value):
            _store_records(target[k, ...], item)
        return
    names = target.dtype.names
    if is_records(value):
        value = tuple(np.asarray(value)[name] for name in value.dtype.names)
    items = value if type(value) is tuple else [value] * len(names)
    for name, item in zip(names, items, strict=True):
        assign(target[name], ..., item)


def copied_records(records: Any, select: Callable[[Any], Any]) -> Any:
    """The result of a function that only copies some of them."""
    made, whole = select(plain_instance(records)), np.asarray(records)
    at = select(np.arange(whole.size).reshape(whole.shape))
    for own, given in zip(float_fields(made), float_fields(whole), strict=True):
        assign(own, ..., lift(given).reshape(-1, *given.shape[whole.ndim :])[at])
    return made


def _boxed(value: Any) -> NDArray:
    """An array of objects, in which each differentiated number is one."""
    boxes = np.empty(np.array(values_of(value), object).shape, object)
    for at in np.ndindex(boxes.shape):
        found: Any = reduce(lambda part, k: lift(part)[k], at, value)
        boxes[at] = load(found, ()) if type(found) is Array and not found.value.ndim else found
    return boxes


def _fill(whole: Array, value: Any, start: int, depth: int) -> None:
    """Say where the differentiated parts of a nest lie in a new array, which has their values."""
    value, data = bare(value), whole.buffer.data
    if type(value) is Scalar:
        whole.buffer.cells[start] = whole.buffer.dirty[start] = _as_element(value, data.dtype)
    elif type(value) is Array:
        graph.put(whole, places.whole_window(data.shape[depth:])._replace(offset=start), value)
    elif type(value) in _SEQUENCES or (type(value) is np.ndarray and value.dtype == object):
        if depth == data.ndim:
            return _fill(whole, value[()], start, depth)
        step = data.strides[depth] // data.itemsize if len(value) > 1 else 0
        for k, item in enumerate(value):
            if type(item) not in NUMBERS:
                _fill(whole, item, start + k * step, depth + 1)


def operand(value: Any) -> Any:
    """A number or an array, from whatever NumPy would take for one."""
    cls = type(value)
    if cls in ACTIVE or cls in NUMBERS or isinstance(value, np.generic | int | float):
        return value
    if cls is not np.ndarray and isinstance(value, np.ndarray) and cls is not np.memmap:
        raise refusal(
            f"a differentiated value meets a {cls.__name__}, whose arithmetic is its own",
            "convert that with np.asarray first",
        )
    return asarray(value)


def cast(value: Any, dtype: Any) -> Any:
    """A copy with this dtype."""
    if np.dtype(dtype) == object:
        return _boxed(value)
    if np.dtype(dtype).kind not in "fc":
        return _truncated(plain(value).astype(dtype))
    return apply(SAME, lambda each: each.astype(dtype), value)


def _truncated(data: Any) -> Any:
    if data.dtype.kind not in "iub":
        message = f"a differentiated value is converted to the dtype {data.dtype}"
        raise refusal(message, "keep it in floats, and any other fields in arrays of their own")
    return data


def _as_element(value: Any, dtype: np.dtype[Any]) -> Any:
    return (
        value if type(value.value) is dtype.type else Scalar(dtype.type(value.value), SAME, value)
    )


def element(array: Array, position: int) -> Any:
    buffer = array.buffer
    if (found := buffer.cells.get(position)) is None:
        found = buffer.data.flat[position]
        if buffer.node is not None:
            found = buffer.cells[position] = Scalar(found, None, buffer.node, position)
    return found


def set_element(array: Array, position: int, value: Any) -> None:
    buffer = array.buffer
    if (flat := buffer.flat) is None:
        flat = buffer.writable().reshape(-1)
    if type(value) is not Scalar:
        flat[position] = value = flat.dtype.type(value)
    else:
        if type(value.value) is not flat.dtype.type:
            value = _as_element(value, flat.dtype)
        flat[position] = value.value
    buffer.cells[position] = buffer.dirty[position] = value


def _position(array: Array, key: Any) -> int | None:
    """Of the one element that integers select. None leaves the rest, and all errors, to NumPy."""
    position, shape, strides = array.frame
    if type(key) is not tuple:
        if type(key) is int and len(shape) == 1 and 0 <= key < shape[0]:
            return position + key * strides[0]
        key = (key,)
    if len(key) != len(shape):
        return None
    if len(key) == 2:
        i, j = key
        if type(i) is int and type(j) is int and 0 <= i < shape[0] and 0 <= j < shape[1]:
            return position + i * strides[0] + j * strides[1]
    for index, extent, stride in zip(key, shape, strides):  # noqa: B905
        if type(index) is not int:
            if not isinstance(index, np.integer):
                return None
            index = int(index)
        if not -extent <= index < extent:
            return None
        position += (index + extent if index < 0 else index) * stride
    return position


def _is_basic(key: Any) -> bool:
    return _BASIC.issuperset(map(type, key)) if type(key) is tuple else type(key) in _BASIC


def _with_ellipsis(key: Any) -> tuple[Any, ...]:
    """A basic key that gives a view even of one element."""
    key = key if type(key) is tuple else (key,)
    return key if ... in key else (*key, ...)


def _positions(array: Array, key: Any) -> Any:
    """Those of what a key selects, in a time that does not depend on the array's size."""
    offset, shape, strides = array.frame
    if len(shape) == 1 and type(key) is np.ndarray and key.dtype.kind == "i":
        array.value[key]  # for its errors
        return offset + np.where(key < 0, key + shape[0], key).astype(np.intp) * strides[0]
    found = np.broadcast_to(np.intp(offset), shape)[key]
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        steps = (np.arange(extent) * stride).reshape(-1, *[1] * (len(shape) - axis - 1))
        found = found + np.broadcast_to(steps, shape)[key]
    return np.asarray(found)


def _view(array: Array, key: tuple[Any, ...]) -> Array:
    view = array.value[key]
    return Array(array.buffer, view, array.frame.indexed(key, view))


def load(array: Array, key: Any) -> Any:
    if (position := _position(array, key)) is not None:
        found = array.buffer.cells.get(position)
        return element(array, position) if found is None else found
    if _is_basic(key):
        return _view(array, key if type(key) is tuple else (key,))
    at = _positions(array, key)
    return graph.take(array, at) if at.ndim else element(array, int(at))


def store(array: Array, key: Any, value: Any) -> None:
    if array.window and not array.value.flags.writeable:
        raise ValueError("assignment destination is read-only")
    if type(value) is Scalar or type(value) in NUMBERS:
        if (position := _position(array, key)) is not None:
            return set_element(array, position, value)
    else:
        value = asarray(value)
    if (
        key is ...
        and array.window is None
        and type(value) is Array
        and (value.value.shape, value.value.dtype) == (array.value.shape, array.value.dtype)
    ):
        return graph.replace(array, value)
    if _is_basic(key):
        target = _view(array, _with_ellipsis(key))
        if type(value) is Array and (value.buffer, value.window) == (array.buffer, target.window):
            return None  # the last step of `a[key] += x`
        place = target.place
    else:
        place = _positions(array, key)
    if (extra := np.ndim(plain(value)) - len(place.shape)) > 0:
        value = moved(value, lambda each: each.reshape(each.shape[extra:]))
    if type(place) is np.ndarray and place.size > 1:
        order, last = np.arange(place.size), np.empty(array.buffer.data.size, np.intp)
        last[place.ravel()] = order
        if not (wins := last[place.ravel()] == order).all():  # a repeated position keeps its last
            value = moved(
                asarray(value), lambda each: np.broadcast_to(each, place.shape).flat[wins]
            )
            place = place.ravel()[wins]
    return graph.put(array, place, value)


def accumulate(array: Array, key: Any, values: Any) -> None:
    """`np.add.at`."""
    graph.add(array, _positions(array, key), operand(values))


def moved(array: Any, rearrange: Callable[[Any], Any]) -> Any:
    """The result of a function that only moves and repeats elements: a view, if NumPy's is."""
    if type(array) is Scalar:
        array = asarray(array)
    if type(array) is not Array:
        return rearrange(array)
    view = array.value
    found = rearrange(view)
    if found is view:
        return array
    if type(found) in _SEQUENCES:
        count = len(found)
        return type(found)(moved(array, partial(_item, rearrange, k)) for k in range(count))
    if type(found) is np.ndarray and np.may_share_memory(found, array.buffer.data):
        return Array(array.buffer, found)
    at = np.asarray(rearrange(_laid_out_like(array.frame.positions(), view)))
    return graph.take(array, at) if type(found) is np.ndarray else element(array, int(at))


def _item(rearrange: Callable[[Any], Any], k: int, array: Any) -> Any:
    return rearrange(array)[k]


def _laid_out_like(positions: NDArray, view: NDArray) -> NDArray:
    """So that the orders "K" and "A" mean the same for both."""
    found = np.empty_like(view, np.intp)
    found[...] = positions
    return found


def writable(target: Any, value: Any) -> Any:
    """What to store `value` in, where the program names `target`."""
    target = bare(target)
    if type(target) not in ACTIVE and isinstance(target, np.ndarray) and holds_active(value):
        if target.dtype.kind in "fc":
            return adopt(target)
        if target.dtype != object:
            _truncated(target)
    return target


def assign(target: Any, key: Any, value: Any) -> None:
    """`target[key] = value`, for an array of either sort."""
    if is_records(target):
        target = np.asarray(target)
        if type(key) is str:
            return assign(target[key], ..., value)
        if _is_basic(key):
            return _store_records(target[_with_ellipsis(key)], value)
        _store_records(chosen := copied_records(target, itemgetter(key)), value)
        for name in target.dtype.names:
            assign(target[name], key, chosen[name])
        return None
    target = writable(target, value)
    if type(target) is Array:
        store(target, key, value)
    else:
        target[key] = lift(value) if target.dtype == object else values_of(value)
    return None


def zeros(shape: Any, *like: Any) -> Array:
    """For a rule to store in."""
    return constant(np.zeros(shape, np.result_type(0.0, *map(plain, like))))
