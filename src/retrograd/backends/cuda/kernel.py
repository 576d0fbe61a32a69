"""Writes a kernel as LLVM text. A GPU and the simulator differ only in their `Thread`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from retrograd.analysis.flow import reachable_functions
from retrograd.backends.cpu.frame import Frame
from retrograd.backends.cpu.function import Writer, write_function
from retrograd.backends.cpu.layout import (
    Ref,
    conform,
    contiguous_strides,
    part_types,
    record_layout,
    size_of,
)
from retrograd.backends.cpu.loops import LoopPlanner, Polling
from retrograd.backends.cpu.memory import Place
from retrograd.backends.cpu.ownership import Ownership
from retrograd.backends.cpu.text import NULL, ZERO, Reg
from retrograd.backends.cpu.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Value
from retrograd.ir.types import Record
from retrograd.language.errors import CompileError
from retrograd.runtime.context import HEADER_BYTES, WORD

MOST_PRIVATE_BYTES = 500 * 1024  # a thread's stack holds 512 KiB, and must have room for more
_SYNCHRONISING = frozenset({ops.BARRIER, ops.FLAG_SET, ops.FLAG_WAIT})
_HOST_ONLY = frozenset({ops.KERNEL, ops.LAUNCH, ops.THREAD_COUNT, ops.EXTERNAL})


class Thread(Frame, ABC):
    """One function on one thread of a device. See Note [Device form]."""

    def retain(self, owner: Reg) -> None:
        """References are not counted."""

    def release(self, owner: Reg) -> None:
        """References are not counted."""

    @abstractmethod
    def begin_kernel(self, params: Sequence[str]) -> list[Reg]:
        """Gives the numbers of the block and the thread, and then the kernel's arguments."""

    @abstractmethod
    def end_kernel(self) -> None:
        """Add the finished kernel to the module."""

    @abstractmethod
    def shared_memory(self) -> Reg:
        """The address of all that the block shares."""

    @abstractmethod
    def allocate(self, size: Reg, zeroed: Reg) -> Reg:
        """The owner of a buffer that lasts until the block ends, or null."""

    @abstractmethod
    def synchronise(self, op: Op, id: Reg) -> None:
        """A barrier, or either side of a flag."""

    def observe(self, access: Op, place: Place) -> None:
        """Comes before each access that another thread could meet."""


class Kernel:
    """A `kernel` op, with what is known of it before it is written."""

    def __init__(self, op: Op, program: Program, symbol: str) -> None:
        self.op, self.symbol = op, symbol
        self.width: int = op.attr
        self.body = op.regions[0]
        self.captured = self.body.free_values()
        callees = (name for each in self.body.walk() for name in ops.callees(each))
        self.callees = reachable_functions(program, *callees)
        self.shared_offsets: dict[Op, int] = {}
        self.shared_bytes = 0
        for each in (each for each in self.body.walk() if _makes(each, "shared")):
            self.shared_offsets[each] = self.shared_bytes
            self.shared_bytes += -(-_constant_size(each) // WORD) * WORD
        for name in self.callees:
            for each in program.functions[name].walk():
                if each.code in _SYNCHRONISING or _makes(each, "shared"):
                    raise CompileError("only a kernel's own body can use its block", each.at)
        own = sum(_constant_size(each) for each in self.body.walk() if _makes(each, "private"))
        require_within(op, self.width, ops.MOST_THREADS, "threads")
        require_within(op, self.shared_bytes, ops.MOST_SHARED_BYTES, "bytes of shared memory")
        require_within(op, own, MOST_PRIVATE_BYTES, "bytes of private memory for each thread")


def require_within(kernel: Op, needed: int, limit: int, what: str) -> None:
    if needed > limit:
        message = f"a block needs {needed:,} {what}, and the limit is {limit:,}"
        raise CompileError(message, kernel.at, hint="share the work among more blocks")


def _makes(op: Op, space: str) -> bool:
    return op.code is ops.ALLOC and op.attr.space == space


def _constant_size(alloc: Op) -> int:
    if isinstance(alloc.attr.type, Record):
        return record_layout(alloc.attr.type).size
    extents = [int(extent.value) for extent in alloc.args if isinstance(extent, Const)]
    assert len(extents) == len(alloc.args), "see Note [Device form]"
    return size_of(alloc.attr.type.element) * math.prod(extents)


class _DeviceLoops(LoopPlanner):
    """A thread's loops stay scalar, so they need no strips and no hints."""

    def polling(self, loop: Op, nested: bool) -> Polling:
        polling = super().polling(loop, nested)
        return Polling.EACH_TRIP if polling is Polling.EACH_STRIP else polling

    def access_group(self, loop: Op) -> str | None:
        return None

    def hints(self, loop: Op, cold: bool, group: str | None) -> str:
        return ""


def device_unit(host: Unit) -> Unit:
    """For a module of device code. Its failures are numbered with the host's."""
    unit = Unit(host.program, strict_float=not host.module.approximate)
    unit.reports, unit.loops = host.reports, _DeviceLoops(unit.module, unit.aliasing)
    return unit


def write_kernel(unit: Unit, kernel: Kernel, new_thread: Callable[[Unit], Thread]) -> None:
    """Write the kernel, and a copy of its own of each function that it calls."""
    unit.symbols |= {name: f"{kernel.symbol}_{k}" for k, name in enumerate(kernel.callees)}
    new_writer = partial(_DeviceWriter, kernel, new_thread)
    for name in kernel.callees:
        write_function(unit, name, new_writer)
    writer = new_writer(unit, kernel.symbol, Ownership(kernel.body, unit.stored_by_calls))
    params = [part for value in kernel.captured for part in part_types(value.type)]
    writer.bind([*kernel.body.params, *kernel.captured], writer.thread.begin_kernel(params))
    writer.region(kernel.body)
    writer.thread.end_kernel()


class _DeviceWriter(Writer):
    def __init__(
        self,
        kernel: Kernel,
        new_thread: Callable[[Unit], Thread],
        unit: Unit,
        name: str,
        ownership: Ownership,
    ) -> None:
        super().__init__(unit, name, ownership)
        self.kernel = kernel
        self.frame = self.thread = new_thread(unit)
        self.code = self.thread.code

    def _hold(self, values: Sequence[Value]) -> list[Value]:
        return []

    def op(self, op: Op) -> None:
        if op.code in _SYNCHRONISING:
            self.thread.synchronise(op, self.reg(op.args[0]) if op.args else ZERO)
        elif op.code in (ops.LOAD, ops.STORE, ops.ACCUMULATE):
            if self.ownership.root(op.args[0]) not in self.ownership.on_stack:
                self.thread.observe(op, self._place(op.args[0], ops.indices(op)))
            super().op(op)
        elif op.code in _HOST_ONLY:
            raise CompileError("this cannot run inside a kernel on a GPU", op.at)
        else:
            super().op(op)

    def _alloc(self, op: Op) -> None:
        if op.attr.space == "private":
            self.ownership.on_stack[op.result] = _constant_size(op)
        if op.attr.space != "shared":
            super()._alloc(op)
            return
        assert not op.attr.zeroed, "see Note [Device form]"
        self.ownership.on_stack.pop(op.result, None)
        code, type, extents = self.code, op.attr.type, tuple(self.regs(op.args))
        data = code.offset(self.thread.shared_memory(), self.kernel.shared_offsets[op])
        owner = code.offset(data, -HEADER_BYTES) if isinstance(type, Record) else NULL
        reference = Ref(owner, data, extents, contiguous_strides(code, extents))
        self.values[op.result] = conform(code, reference, type)

    def _new_buffer(self, size: Reg, zeroed: Reg, owners: Reg, stride: Reg) -> Reg:
        return self.thread.allocate(size, zeroed)
