"""The simulator as a `Driver`. Its memory is kept apart, so that a missing copy is an error."""

import bisect
import ctypes
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from retrograd.backends.cuda.simulator.coroutines import compile_coroutines
from retrograd.backends.cuda.simulator.launch import SimulatedKernel, run_kernel
from retrograd.backends.cuda.simulator.machine import DEVICE_BIT, POISON
from retrograd.backends.cuda.simulator.races import classify
from retrograd.backends.cuda.writer import Kernels

_ALIGNMENT = 256
_MOST_POISONED = 1 << 24  # bytes of one block; the rest of it may never need a page


class SimulatedGpu:
    """All work is done as soon as it is queued."""

    name, ordinal, total_memory = "cuda-sim", 0, 4 << 30
    entry_points: tuple[int, ...] = (0, 0, 0)  # a fault must be able to raise, so Python does all

    def __init__(self) -> None:
        self._blocks: dict[int, np.ndarray[Any, Any]] = {}  # by address
        self._starts: list[int] = []  # those addresses, in order
        self._used = 0
        self._lock = threading.Lock()

    def current(self) -> AbstractContextManager[None]:
        return nullcontext()

    def allocate(self, size: int) -> int:
        with self._lock:
            if self._used + size > self.total_memory:
                raise MemoryError(f"{self.name} is out of memory")
            padded = np.empty(size + _ALIGNMENT, np.uint8)
            block = padded[-padded.ctypes.data % _ALIGNMENT :][:size]
            block[:_MOST_POISONED] = POISON
            address = int(block.ctypes.data) | DEVICE_BIT
            self._blocks[address], self._used = block, self._used + size
            bisect.insort(self._starts, address)
            return address

    def free(self, address: int) -> None:
        with self._lock:
            self._used -= len(self._blocks.pop(address))
            del self._starts[bisect.bisect_left(self._starts, address)]

    def _on_device(self, address: int, size: int) -> int:
        """Where those bytes really lie."""
        with self._lock:
            position = bisect.bisect(self._starts, address)
            start = self._starts[position - 1] if position else None
            if start is None or address + size > start + len(self._blocks[start]):
                raise RuntimeError(f"the {size:,} bytes at {address:#x} are not on the device")
        return address ^ DEVICE_BIT

    def _on_host(self, address: int) -> int:
        if address & DEVICE_BIT:
            raise RuntimeError(f"the bytes at {address:#x} are not on the host")
        return address

    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(self._on_device(target, size), self._on_host(source), size)

    def download(self, target: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(self._on_host(target), self._on_device(source, size), size)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(self._on_device(target, size), self._on_device(source, size), size)

    def clear(self, target: int, size: int, stream: int) -> None:
        ctypes.memset(self._on_device(target, size), 0, size)

    def synchronise(self, stream: int) -> None:
        """Nothing is ever waiting."""

    def load(self, code: Kernels) -> Sequence[SimulatedKernel]:
        library, sites = compile_coroutines(code)
        classes = classify(sites)
        return [SimulatedKernel(kernel, library, sites, classes) for kernel in code.kernels]

    def launch(
        self, kernel: SimulatedKernel, blocks: int, width: int, parameters: int, stream: int
    ) -> None:
        run_kernel(kernel, blocks, parameters)


simulated_gpu = cache(SimulatedGpu)
