"""Chooses where a call runs, and takes its arrays to a device and back."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from retrograd.backends.cuda import simulated_gpu
from retrograd.dispatch.results import same_view
from retrograd.runtime.cuda import gpu
from retrograd.runtime.cuda.arrays import DeviceArray, NdArray, download, upload
from retrograd.runtime.cuda.dlpack import lend
from retrograd.runtime.cuda.driver import Driver
from retrograd.runtime.cuda.streams import stream_on
from retrograd.trees.flatten import Flat


def driver_for(device: str | None, flat: Flat) -> Driver | None:
    """None for the CPU. Arrays that are on a GPU already choose it."""
    if flat.stream is None:
        if device == "cuda":
            return gpu.current_gpu()
        return simulated_gpu() if device == "cuda-sim" else None
    if device not in (None, "cuda"):
        raise ValueError(
            f"device={device!r}, but an argument is on {flat.stream.driver.name}; "
            "leave out the option, or pass NumPy arrays"
        )
    return flat.stream.driver


class DeviceTransfer:
    """One call's arrays on a device. Those from NumPy are copies, and the others are used in place.

    If any are of the second kind, the call's results stay on the device, in that library.
    """

    def __init__(self, flat: Flat, driver: Driver, written: Sequence[int]) -> None:
        self.flat, self._written = flat, written
        self.stream = flat.stream or stream_on(driver)
        arrays = (k for k, leaf in enumerate(flat.leaves) if isinstance(leaf, np.ndarray))
        at_home = [k for k in arrays if k not in flat.borrowed]
        copies = upload(self.stream, [flat.leaves[k] for k in at_home])
        self._copies = dict(zip(at_home, copies, strict=True))
        self.leaves = [
            DeviceArray(leaf, self.stream) if k in flat.borrowed else self._copies.get(k, leaf)
            for k, leaf in enumerate(flat.leaves)
        ]

    def end(self, results: Sequence[Any]) -> list[Any]:
        """Write back the copies. Gives the results, which overlap as they did on the device."""
        for k in filter(self._copies.__contains__, self._written):
            self.flat.leaves[k][...] = np.asarray(self._copies[k])
        found: list[Any] = [
            self._in_argument(r) if isinstance(r, DeviceArray) else r for r in results
        ]
        if not self.flat.borrowed:
            new = [k for k, result in enumerate(found) if isinstance(result, DeviceArray)]
            for k, copy in zip(
                new, download(self.stream, [found[k].window for k in new]), strict=True
            ):
                found[k] = copy
        return found

    def _in_argument(self, result: DeviceArray) -> DeviceArray | NdArray:
        """A view of a copy becomes the same view of its original."""
        address = result.window.ctypes.data
        for k, copy in self._copies.items():
            low, high = byte_bounds(copy.window)
            if low <= address < high or address == copy.window.ctypes.data:
                original = self.flat.leaves[k]
                first = original.ctypes.data + address - copy.window.ctypes.data
                interface = result.window.__array_interface__
                interface["data"] = first, not original.flags.writeable
                return np.asarray(SimpleNamespace(__array_interface__=interface, base=original))
        return result

    def deliver(self, result: Any) -> Any:
        """An array, in the form that the caller gets. Anything else passes through."""
        if not isinstance(result, DeviceArray | np.ndarray):
            return result
        if not self.flat.borrowed:
            return np.asarray(result)
        if isinstance(result, DeviceArray):
            for k, original in self.flat.borrowed.items():
                if same_view(result.window, self.flat.leaves[k]):
                    return original
        # Not every library can take a reversed or a read-only array, or one with gaps.
        is_plain = result.flags.forc and result.flags.writeable
        if not (is_plain and isinstance(result, DeviceArray)):
            (result,) = upload(self.stream, [np.array(np.asarray(result), order="C")])
        return lend(result, like=next(iter(self.flat.borrowed.values())))
