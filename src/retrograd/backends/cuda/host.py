"""A program whose kernels run on a device, and whose other code runs on the CPU."""

import re
from dataclasses import replace
from functools import cached_property, partial

from retrograd.analysis.flow import reachable_functions
from retrograd.backends.cpu import Executable
from retrograd.backends.cpu.frame import CONTEXT
from retrograd.backends.cpu.function import Writer, write_function
from retrograd.backends.cpu.ownership import Ownership
from retrograd.backends.cpu.reports import Reports
from retrograd.backends.cpu.splitting import split_huge_regions
from retrograd.backends.cpu.text import Reg
from retrograd.backends.cpu.unit import Unit
from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.cuda.ptx import to_ptx
from retrograd.backends.cuda.simulator import Simulator, pack_launch, simulate
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Region


def compile_for_device(program: Program, strict_float: bool = False) -> Executable:
    """Its functions run each `kernel` op on the simulator, and its `ptx` holds them all."""
    has_kernels = any(map(_holds_kernel, program.functions.values()))
    return (_DeviceExecutable if has_kernels else Executable)(program, strict_float)


def _holds_kernel(region: Region) -> bool:
    return any(op.code is ops.KERNEL for op in region.walk())


class _HostReports(Reports):
    """Loaded code keeps its reports alive, and so the simulators whose addresses it holds."""

    simulators: dict[Op, Simulator]


class _DeviceExecutable(Executable):
    self_contained = False

    def _write_functions(self, program: Program, strict_float: bool) -> Unit:
        # A piece that is cut from a kernel could not wait at its barriers.
        others = {name: f for name, f in program.functions.items() if not _holds_kernel(f)}
        split = split_huge_regions(replace(program, functions=others)).functions
        program = replace(program, functions={**program.functions, **split})
        unit = self._unit = Unit(program, strict_float)
        unit.reports = reports = _HostReports()
        self._kernels: list[Kernel] = []
        for name in unit.symbols:
            for op in program.functions[name].walk():
                if op.code is ops.KERNEL:
                    symbol = f"kernel{len(self._kernels)}_{re.sub('[^A-Za-z0-9]', '_', name)}"
                    self._kernels.append(Kernel(op, program, symbol))
        reports.simulators = simulate(unit, self._kernels)
        for name in unit.symbols:
            write_function(unit, name, partial(_HostWriter, reports.simulators))
        return unit

    @cached_property
    def ptx(self) -> str:
        return to_ptx(self._unit, self._kernels)


class _HostWriter(Writer):
    def __init__(
        self, simulators: dict[Op, Simulator], unit: Unit, name: str, ownership: Ownership
    ) -> None:
        super().__init__(unit, name, ownership)
        self.simulators = simulators

    def _kernel(self, op: Op) -> None:
        code, simulator = self.code, self.simulators[op]
        launch = pack_launch(code, self.flatten([op.args[0], *simulator.kernel.captured]))
        target = Reg("ptr", f"inttoptr (i64 {id(simulator)} to ptr)")
        args = CONTEXT, target, launch
        self.frame.unwind_if(code.call("zeroext i1", "rg_call_python", *args, declare="nounwind"))

    def _launch(self, op: Op) -> None:
        """Kernels start in order, from the calling thread, so chunks with any run in turn."""
        program, (body,) = self.unit.program, op.regions
        called = reachable_functions(program, *(f for x in body.walk() for f in ops.callees(x)))
        if any(map(_holds_kernel, [body, *(program.functions[name] for name in called)])):
            self._for(Op(ops.FOR, (*op.args, FALSE), (), ops.LoopInfo(), op.regions, op.at))
        else:
            super()._launch(op)
