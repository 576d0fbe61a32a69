"""What compiled host code asks of a device. Each request is a row of words, answered in place."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import islice
from typing import Any

import numpy as np

from retrograd.runtime.context import WORD
from retrograd.runtime.core import runtime
from retrograd.runtime.cuda.arrays import DeviceArray
from retrograd.runtime.cuda.launches import Launches, LoadedKernel
from retrograd.runtime.cuda.streams import Buffer
from retrograd.runtime.cuda.vendor import ROUTINES

_Words = ctypes.POINTER(ctypes.c_int64)


class Request(IntEnum):
    """The word before the row. Each names the function that answers it."""

    QUEUE = auto()
    ALLOCATE = auto()
    FETCH = auto()
    SEND = auto()
    LAUNCH = auto()
    VENDOR = auto()


@dataclass(frozen=True, slots=True)
class _Call:
    launches: Launches
    kernels: Sequence[LoadedKernel]


_running: ContextVar[_Call] = ContextVar("the call that is using a device")


@contextmanager
def serving(launches: Launches, kernels: Sequence[LoadedKernel]) -> Iterator[None]:
    """A kernel's failure comes before whatever the host has met since, so it is raised instead."""
    runtime().word("rg_device_server").value = id(_serve)
    handles = [kernel.handle.address for kernel in kernels]
    launches.queue.handles = (ctypes.c_uint64 * len(handles))(*handles)
    token = _running.set(_Call(launches, kernels))
    try:
        with launches.stream.driver.current():
            yield
    except Exception:
        try:
            launches.finish()
        except Exception as earlier:
            raise earlier from None
        raise
    except BaseException:
        launches.stream.synchronise()
        raise
    else:
        launches.finish()
    finally:
        _running.reset(token)
        launches.queue.drop_spares()
        launches.stream.trim()


def _serve(address: int) -> None:
    answers = queue, allocate, fetch, send, launch, vendor
    answers[ctypes.cast(address, _Words)[0] - 1](address + WORD)


def queue(request: int) -> None:
    """To the address of the call's `Queue`."""
    ctypes.cast(request, _Words)[0] = ctypes.addressof(_running.get().launches.queue)


def allocate(request: int) -> None:
    """From (size, zeroed) to (owner, data). The owner is null if there is no room."""
    words, launches = ctypes.cast(request, _Words), _running.get().launches
    size = words[0] % 2**64
    if not launches.stream.has_free_block(size):
        launches.queue.drop_idle_spares()
    try:
        buffer = launches.stream.allocate(size, zeroed=bool(words[1]))
    except MemoryError:
        words[0] = 0
    else:
        words[0], words[1] = launches.queue.adopt(buffer, size), buffer.address


def fetch(request: int) -> None:
    """(host address, device address, size)"""
    launches = _running.get().launches
    target, source, size = ctypes.cast(request, _Words)[:3]
    if size > 0:
        launches.stream.driver.download(target, source, size, launches.stream.handle)
    launches.wait()


def send(request: int) -> None:
    """(host address, device address, size)"""
    stream = _running.get().launches.stream
    source, target, size = ctypes.cast(request, _Words)[:3]
    if size > 0:
        stream.driver.upload(target, source, size, stream.handle)


def launch(request: int) -> None:
    """(kernel, blocks, parameters). For a kernel with a heap there follow the expected capacities,
    the number of arrays that it writes, and for each (owner, data, element size, rank, *extents,
    *strides)."""
    words, call = ctypes.cast(request, _Words), _running.get()
    number, blocks, parameters = words[:3]
    kernel = call.kernels[number]
    if blocks <= 0:
        return
    if not kernel.pools:
        call.launches.launch(kernel, blocks, parameters)
        return
    rest = map(words.__getitem__, range(3, 2**31))
    expected = [size % 2**64 for size in islice(rest, len(kernel.pools))]
    windows = [_window(rest) for _ in range(next(rest))]
    written = [DeviceArray(each, call.launches.stream) for each in windows if each is not None]
    call.launches.queue.drop_idle_spares()
    call.launches.launch_with_heap(kernel, blocks, parameters, expected, written)


def vendor(request: int) -> None:
    """From (routine, the count of numbers, *numbers, the count of arrays, *arrays) to whether it
    ran. The arrays hold floats, and are described as for `launch`."""
    words, launches = ctypes.cast(request, _Words), _running.get().launches
    rest = map(words.__getitem__, range(1, 2**31))
    numbers = list(islice(rest, next(rest)))
    windows = [_window(rest) for _ in range(next(rest))]
    if any(each is None for each in windows):
        words[0] = False
    else:
        arrays = (each.view(f"f{each.itemsize}") for each in windows)
        words[0] = ROUTINES[words[0]](launches.stream, *arrays, *numbers)


def _window(words: Iterator[int]) -> Any:
    owner, data, size, rank = islice(words, 4)
    shape, strides = tuple(islice(words, rank)), tuple(n * size for n in islice(words, rank))
    if not owner or min(shape, default=1) <= 0:
        return None
    first = np.asarray(Buffer(data, size)).view(f"V{size}")
    return np.lib.stride_tricks.as_strided(first, shape, strides)
