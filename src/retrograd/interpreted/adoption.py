"""Plain memory that a store makes differentiated.

Note [Adoption]. In `a = np.zeros(n); a[i] = x`, ndarrays on the memory already exist. The store
moves the contents to a buffer, and hooks `lift` any such ndarray to its window on that. Meanwhile
the memory holds a NaN of a known pattern, so a read that no hook saw cannot give a plausible
number, and a write that none saw is noticed. The contents go back when the run ends.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from retrograd.interpreted import places
from retrograd.interpreted.graph import Array, Buffer, plain
from retrograd.interpreted.places import NDArray
from retrograd.interpreted.records import float_fields, is_records, window_in
from retrograd.interpreted.runs import refusal, running

_POISON = np.array(0x7FFA_D0B7_E000_0000, np.uint64).view(np.float64)[()]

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
            found.handle_ = value
            return found
    message = f"differentiated memory is read as {value.dtype} through an earlier view"
    raise refusal(message, "take the view after the store, or copy it")


def is_subclassed(value: Any) -> bool:
    return (cls := type(value)) is not np.ndarray and issubclass(cls, np.ndarray)


def bare(value: Any) -> Any:
    """`lift`, without any subclass of ndarray."""
    return lift(np.ndarray.view(value, np.ndarray) if is_subclassed(value) else value)


def is_adopted(array: Any) -> bool:
    """Whether an ndarray of any class or dtype, or one record, lies on adopted memory."""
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
    buffer, home = array.buffer_, array.buffer_.home
    if home is None or not is_adopted(home):
        _take_over(home := np.empty_like(buffer.data), [(home, buffer)])
    return array.frame_.on(home)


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
    for key in [key for key, array in list(lifted.items()) if id(array.buffer_) in buffers]:
        del lifted[key]
    return is_intact


def released(value: Any) -> Any:
    """The plain value that remains once the run has ended. Arrays that shared memory still do."""
    if type(value) is not Array:
        return plain(value)
    if value.handle_ is None:
        if (home := value.buffer_.home) is None:
            home = value.buffer_.home = value.buffer_.data.copy()
        value.handle_ = value.window_.on(home) if value.window_ else home
    return value.handle_
