"""A program whose kernels run on a device, and whose other code runs on the CPU."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from retrograd.backends.cpu import Executable, Function
from retrograd.backends.cuda.host import HostWriter
from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.cuda.ptx import to_ptx
from retrograd.backends.cuda.writer import Kernels
from retrograd.backends.llvm.function import write_function
from retrograd.backends.llvm.reports import Reports
from retrograd.backends.llvm.splitting import split_huge_regions
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.types import Array
from retrograd.runtime.cuda.arrays import DeviceArray, upload, window_of
from retrograd.runtime.cuda.driver import Driver
from retrograd.runtime.cuda.launches import Launches, LoadedKernel
from retrograd.runtime.cuda.requests import serving
from retrograd.runtime.cuda.streams import stream_on


def compile_for_device(
    program: Program, driver: Driver, strict_float: bool = False, budget: int | None = None
) -> Executable:
    """Compile for a device. The functions give `DeviceArray`s. They take those too, or ndarrays,
    which are only read.

    `budget` bounds the heaps of the blocks that run at once.
    """
    return _DeviceExecutable(program, driver, strict_float, budget)


class DeviceCode(Kernels):
    """What a `Driver` loads."""

    @cached_property
    def ptx(self) -> str:
        return to_ptx(self) if self.kernels else ""


class _DeviceExecutable(Executable):
    self_contained = False

    def __init__(
        self, program: Program, driver: Driver, strict_float: bool, budget: int | None
    ) -> None:
        super().__init__(program, strict_float)
        kernels, reports = self._device_code.kernels, self._device_code.reports
        with self._timing("compile kernels"):
            handles = driver.load(self._device_code) if kernels else ()
        loaded = [
            LoadedKernel(handle, kernel.width, kernel.pool_units, kernel.heap.is_sized)
            for handle, kernel in zip(handles, kernels, strict=True)
        ]
        self.functions = {
            name: _DeviceFunction(host, program.functions[name], driver, loaded, reports, budget)
            for name, host in self.functions.items()
        }

    def _write_functions(self, program: Program, strict_float: bool) -> Unit:
        # A piece that is cut from a kernel would be a call, which a kernel cannot make.
        others = {name: f for name, f in program.functions.items() if not _holds_kernel(f)}
        split = split_huge_regions(replace(program, functions=others)).functions
        program = replace(program, functions={**program.functions, **split})
        unit, kernels = Unit(program, strict_float), dict[Op, Kernel]()
        for name in unit.symbols:
            for op in (op for op in program.functions[name].walk() if op.code is ops.KERNEL):
                symbol = f"kernel{len(kernels)}_{re.sub('[^A-Za-z0-9]', '_', name)}"
                kernels[op] = Kernel(op, symbol, unit.aliasing.aliases)
        for name in unit.symbols:
            write_function(unit, name, partial(HostWriter, kernels))
        self._device_code = DeviceCode(program, list(kernels.values()), strict_float, Reports())
        return unit

    @cached_property
    def ptx(self) -> str:
        return self._device_code.ptx


def _holds_kernel(region: Region) -> bool:
    return any(op.code is ops.KERNEL for op in region.walk())


class _DeviceFunction:
    def __init__(
        self,
        host: Function,
        body: Region,
        driver: Driver,
        kernels: Sequence[LoadedKernel],
        reports: Reports,
        budget: int | None,
    ) -> None:
        self._host, self._driver, self._kernels = host, driver, kernels
        self._reports, self._budget = reports, budget
        self._array_params, self._array_results = map(_array_positions, (body.params, body.yields))

    def __call__(self, *given: Any) -> tuple[Any, ...]:
        streams = [each.stream for each in given if isinstance(each, DeviceArray)]
        stream, args = streams[0] if streams else stream_on(self._driver), list(given)
        for other in (each.driver for each in streams if each.driver is not self._driver):
            raise ValueError(
                f"an array is on {other.name}, but the call runs on {self._driver.name}"
            )
        if missing := [k for k in self._array_params if not isinstance(args[k], DeviceArray)]:
            for k, copy in zip(missing, upload(stream, [args[k] for k in missing]), strict=True):
                args[k] = copy
        reports = self._reports
        launches = Launches(stream, reports.warning_words, reports.deliver, self._budget)
        with serving(launches, self._kernels):
            results = list(self._host(*map(window_of, args)))
            for k in self._array_results:
                results[k] = None if results[k] is None else DeviceArray(results[k], stream)
        return tuple(results)


def _array_positions(values: Sequence[Value]) -> list[int]:
    return [k for k, value in enumerate(values) if isinstance(value.type, Array)]
