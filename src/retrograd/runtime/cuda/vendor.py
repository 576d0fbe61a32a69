"""cuBLAS and cuFFT, from NVIDIA's own wheels.

Each routine queues its work on a stream, and says whether it did. It declines if its library is not
installed, or cannot take these sizes or strides, and the program's own kernels then do the work.
"""

import ctypes
import weakref
from ctypes import byref, c_int, c_longlong, c_size_t, c_void_p
from functools import cache, lru_cache
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np

from retrograd.runtime.cuda.arrays import NdArray
from retrograd.runtime.cuda.gpu import CudaError, Gpu
from retrograd.runtime.cuda.streams import Stream

_LARGEST_SIZE = 2**31 - 1
_PLAIN, _TRANSPOSED = 0, 1  # of cublasOperation_t
_COMPLEX_TO_COMPLEX = {4: 0x29, 8: 0x69}  # of cufftType, by the bytes of a part
_FORWARD, _INVERSE = -1, 1
_MOST_PLANS = 32

_lock = Lock()  # a handle or a plan serves one thread at a time


@cache
def _library(name: str) -> Any:
    finder = import_module("cuda.pathfinder")
    try:
        return ctypes.CDLL(finder.load_nvidia_dynamic_lib(name).abs_path)
    except finder.DynamicLibNotFoundError:
        return None


def _call(name: str, function: str, *args: Any) -> None:
    if status := getattr(_library(name), function)(*args):
        raise CudaError(f"{function} failed with status {status}")


def _serves(name: str, stream: Stream) -> bool:
    return isinstance(stream.driver, Gpu) and _library(name) is not None


def _address(array: NdArray) -> c_void_p:
    return c_void_p(array.ctypes.data)


@cache
def _blas_handle(stream: Stream) -> c_void_p:
    handle = c_void_p()
    _call("cublas", "cublasCreate_v2", byref(handle))
    _call("cublas", "cublasSetStream_v2", handle, c_void_p(stream.handle))
    return handle


def _transpose_of(matrix: NdArray) -> tuple[int, int] | None:
    """The operation and the leading dimension by which Fortran reads the matrix's transpose."""
    for operation, each in ((_PLAIN, matrix), (_TRANSPOSED, matrix.T)):
        (rows, columns), (down, along) = each.shape, (n // each.itemsize for n in each.strides)
        step = down if rows > 1 else columns
        if (along == 1 or columns == 1) and columns <= step <= _LARGEST_SIZE:
            return operation, step
    return None


def gemm(stream: Stream, c: NdArray, a: NdArray, b: NdArray) -> bool:
    """`c[:] = a @ b`, for a contiguous `c`. Fortran is asked for the transposed product."""
    (m, k), n = a.shape, b.shape[1]
    first, second = _transpose_of(b), _transpose_of(a)
    if not (first and second and max(m, n, k) <= _LARGEST_SIZE and _serves("cublas", stream)):
        return False
    number = np.ctypeslib.as_ctypes_type(c.dtype)
    function = "cublasDgemm_v2" if c.itemsize == 8 else "cublasSgemm_v2"
    factors = _address(b), first[1], _address(a), second[1]
    product = byref(number(1)), *factors, byref(number(0)), _address(c), n
    with _lock:
        _call("cublas", function, _blas_handle(stream), first[0], second[0], n, m, k, *product)
    return True


class _Plan:
    """A plan for `count` lines of `n` complex numbers that are `step` apart.

    Lines are `gap` apart.
    """

    def __init__(self, stream: Stream, size: int, n: int, step: int, gap: int, count: int) -> None:
        self.handle, work = c_int(), c_size_t()
        _call("cufft", "cufftCreate", byref(self.handle))
        weakref.finalize(self, _library("cufft").cufftDestroy, self.handle).atexit = False
        # Its scratch memory comes from the stream for each call, so that a kept plan holds none.
        _call("cufft", "cufftSetAutoAllocation", self.handle, 0)
        extent = byref(c_longlong(n))
        layout = extent, c_longlong(step), c_longlong(gap)
        rest = _COMPLEX_TO_COMPLEX[size], c_longlong(count), byref(work)
        _call("cufft", "cufftMakePlanMany64", self.handle, 1, extent, *layout, *layout, *rest)
        _call("cufft", "cufftSetStream", self.handle, c_void_p(stream.handle))
        self.work_bytes = work.value


_plan = lru_cache(_MOST_PLANS)(_Plan)


def fft(stream: Stream, result: NdArray, data: NdArray, *numbers: int) -> bool:
    """The unscaled transform along the middle axis of `(outer, n, inner)` complex numbers.

    Both arrays are flat, with a number as two floats, and may be the same one.
    """
    outer, n, inner, inverse = numbers
    pair = 2 * data.itemsize
    aligned = not (data.ctypes.data % pair or result.ctypes.data % pair)
    if not (data.size and aligned and _serves("cufft", stream)):
        return False
    # A call takes many lines at once: those side by side, or else all that follow one another.
    calls, layout = (outer, (inner, 1, inner)) if inner != 1 else (1, (1, n, outer))
    function = "cufftExecZ2Z" if data.itemsize == 8 else "cufftExecC2C"
    with _lock:
        plan = _plan(stream, data.itemsize, n, *layout)
        work = stream.allocate(plan.work_bytes)
        _call("cufft", "cufftSetWorkArea", plan.handle, c_void_p(work.address))
        for start in range(0, calls * 2 * n * inner, 2 * n * inner):
            ends = _address(data[start:]), _address(result[start:])
            _call("cufft", function, plan.handle, *ends, _INVERSE if inverse else _FORWARD)
    return True


ROUTINES: tuple[Any, ...] = gemm, fft
