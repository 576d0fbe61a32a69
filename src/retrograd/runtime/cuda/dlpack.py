"""Other libraries' arrays on a GPU, taken and given back through DLPack.

NumPy already makes and consumes the capsules, but only for the host's memory. So each capsule is
relabelled on its way, and the ndarray on this side of it is a `Window`.
"""

import ctypes
import sys
from contextlib import nullcontext
from typing import Any

import numpy as np

from retrograd.runtime.cuda import gpu
from retrograd.runtime.cuda.arrays import DeviceArray
from retrograd.runtime.cuda.driver import DEFAULT_STREAM
from retrograd.runtime.cuda.streams import Stream, stream_on

_CPU, _CUDA, _MANAGED = 1, 2, 13  # of DLDeviceType
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}  # in bytes, by the capsule's name

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Relabelled:
    """An array's capsules, naming another device."""

    def __init__(self, array: Any, device: tuple[int, int], stream: int | None = None) -> None:
        self._array, self._device, self._stream = array, device, stream

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, *, max_version: Any = None, **_: Any) -> Any:
        version = {} if max_version is None else {"max_version": max_version}
        capsule = self._array.__dlpack__(stream=self._stream, **version)
        name = _name_of(capsule)
        device = _pointer_in(capsule, name) + _DEVICE_OFFSETS[name]
        (ctypes.c_int32 * 2).from_address(device)[:] = list(self._device)
        return capsule


def is_on_gpu(value: Any) -> bool:
    is_array = hasattr(type(value), "__dlpack_device__")
    is_foreign = is_array and value.__dlpack_device__()[0] in (_CUDA, _MANAGED)
    return is_foreign or isinstance(value, DeviceArray)


def _library(array: Any) -> Any:
    """The package that defines its class, or that of a class above it."""
    packages = (sys.modules.get(cls.__module__.partition(".")[0]) for cls in type(array).__mro__)
    return next((each for each in packages if hasattr(each, "from_dlpack")), None)


def current_stream(array: Any) -> Stream:
    """The one on which the array's library is queueing work."""
    library, ordinal, handle = _library(array), int(array.__dlpack_device__()[1]), 0
    if library is not None and library.__name__ == "torch":
        handle = library.cuda.current_stream(ordinal).cuda_stream
    elif library is not None and library.__name__ == "cupy":
        handle = library.cuda.get_current_stream(ordinal).ptr
    return stream_on(gpu.gpu(ordinal), handle or DEFAULT_STREAM)


def borrow(array: Any, stream: Stream | None = None) -> DeviceArray:
    """An array's memory, once its library has ordered all earlier work before that on `stream`."""
    if isinstance(array, DeviceArray):
        return array
    stream, ordinal = stream or current_stream(array), array.__dlpack_device__()[1]
    if ordinal != stream.driver.ordinal:
        raise ValueError(
            f"the arrays are on different devices, {stream.driver.name} and cuda:{ordinal}; "
            "move them to one"
        )
    scope = nullcontext()
    if (library := _library(array)) is not None and library.__name__ == "torch":
        # PyTorch exports only a tensor on its current device, and none that it is tracking.
        array, scope = array.detach(), library.cuda.device(ordinal)
    with scope:
        return DeviceArray(np.from_dlpack(_Relabelled(array, (_CPU, 0), stream.handle)), stream)


def lend(array: DeviceArray, like: Any) -> Any:
    """The same memory, in the library of `like`; or else in a form that any library can take."""
    capsules = _Relabelled(array.window, (_CUDA, array.stream.driver.ordinal))
    library = like.__array_namespace__() if hasattr(like, "__array_namespace__") else _library(like)
    return capsules if library is None else library.from_dlpack(capsules)
