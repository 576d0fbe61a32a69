"""Writes a program's kernels as LLVM text, for a GPU or for the simulator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import resources

from retrograd.backends.cuda.heap import Arrangement, Pool
from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.cuda.thread import Thread
from retrograd.backends.llvm import memory
from retrograd.backends.llvm.elementary import define_fixups
from retrograd.backends.llvm.function import Writer
from retrograd.backends.llvm.layout import Ref, conform, contiguous_strides, element_name
from retrograd.backends.llvm.loops import LoopPlanner, Polling
from retrograd.backends.llvm.reports import Reports
from retrograd.backends.llvm.text import NULL, ONE, ZERO, Reg, i64
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.types import I64, Array, Record, Scalar, is_reference
from retrograd.runtime.context import HEADER_BYTES, WORD
from retrograd.runtime.cuda.launches import Parameter


@dataclass(frozen=True)
class Kernels:
    program: Program
    kernels: Sequence[Kernel]
    strict_float: bool
    reports: Reports  # filled in as they are written, in the same way for either target

    def write(self, new_thread: Callable[[Kernel, Unit], Thread]) -> str:
        unit = Unit(self.program, self.strict_float)
        unit.module.approximate = not self.strict_float  # on any host
        unit.reports, unit.loops = self.reports, _DeviceLoops(unit.module, unit.aliasing)
        for kernel in self.kernels:
            _DeviceWriter(unit, kernel, new_thread(kernel, unit)).write()
        define_fixups(unit.module)
        return (resources.files(__package__) / "failures.ll").read_text() + str(unit.module)


class _DeviceLoops(LoopPlanner):
    """A thread's loops stay scalar, so they need no strips and no hints."""

    def polling(self, loop: Op, nested: bool) -> Polling:
        polling = super().polling(loop, nested)
        return Polling.EACH_TRIP if polling is Polling.EACH_STRIP else polling

    def access_group(self, loop: Op) -> str | None:
        return None

    def hints(self, loop: Op, cold: bool, group: str | None) -> str:
        return ""


class _DeviceWriter(Writer):
    def __init__(self, unit: Unit, kernel: Kernel, thread: Thread) -> None:
        super().__init__(unit, kernel.symbol, kernel.ownership)
        self.kernel, self.heap = kernel, kernel.heap
        self.frame = self.thread = thread
        self.code = thread.code
        self.used = {pool: self.code.reserve(WORD) for pool in self.heap.pools}  # in elements

    def write(self) -> None:
        code, thread = self.code, self.thread
        self.bind(self.kernel.body.params, [thread.begin(), thread.number])
        for value, word in self.kernel.arguments.items():
            place = memory.element_at(code, code.offset(thread.parameters, WORD * word), value.type)
            self.values[value] = memory.load(code, place)
        for counter in self.used.values():
            code.store_words([ZERO], counter)
        self.region(self.kernel.body)
        thread.end()

    def _hold(self, values: Sequence[Value]) -> list[Value]:
        return []

    # Synchronisation

    def _barrier(self, op: Op) -> None:
        self.thread.barrier(op)

    def _flag_set(self, op: Op) -> None:
        self.thread.flag(op, self.reg(op.args[0]))

    _flag_wait = _flag_set

    def _shuffle(self, op: Op) -> None:
        code, type = self.code, op.result.type
        assert isinstance(type, Scalar)
        bits, received = f"i{type.bits}", []
        for lane in code.split(self.reg(op.args[0])):
            word = self.thread.exchange(
                op, code.cast("zext", code.cast("bitcast", lane, bits), "i64")
            )
            received.append(
                code.cast("bitcast", code.cast("trunc", word, bits), element_name(type))
            )
        self.values[op.result] = code.join(received)

    def _healthy(self, op: Op) -> None:
        """Write nothing: the `if` around it makes the test."""

    def _if(self, op: Op) -> None:
        if (test := op.args[0].op) is None or test.code is not ops.HEALTHY:
            super()._if(op)
            return
        with self.thread.if_healthy():
            self.region(op.regions[0])

    # Memory

    def _spaced(self, array: Value) -> Ref:
        """The reference with the strides that it has in memory. See `heap.py`."""
        reference, width = self.ref(array), i64(self.kernel.width)
        if not self.heap.is_interleaved(array):
            return reference
        return replace(reference, strides=tuple(self.code.mul(n, width) for n in reference.strides))

    def _place(self, access: Op) -> memory.Address:
        target, indices = access.args[0], self.regs(ops.indices(access))
        tags = self.unit.aliasing.tag(target)
        place = memory.place_of(self.code, self._spaced(target), target.type, indices, tags)
        is_own = self.ownership.root(target) in self.ownership.on_stack
        is_own &= target.op is not None and target.op.code is ops.ALLOC
        return place if is_own else self.thread.access(access, place)

    def op(self, op: Op) -> None:
        super().op(op)
        if op.code in ops.VIEWS and self.heap.is_interleaved(op.args[0]):
            view = memory.view(self.code, op, self._spaced(op.args[0]), self.regs(op.args[1:]))
            assert isinstance(view, Ref)
            self.values[op.result] = replace(self.ref(op.result), data=view.data)

    def _overlaps(self, op: Op) -> None:
        self.values[op.result] = memory.overlaps(self.code, op, *map(self._spaced, op.args))

    def region(
        self, region: Region, params: Sequence[Value] = (), inherited: Sequence[Value] = ()
    ) -> list[Reg]:
        counters = [self.used[pool] for pool in self.heap.freed_after.get(region, ())]
        marks = [self.code.load_word("i64", counter) for counter in counters]
        yields = super().region(region, params, inherited)
        for counter, mark in zip(counters, marks, strict=True):
            self.code.store_words([mark], counter)
        return yields

    def _alloc(self, op: Op) -> None:
        if op.result in self.ownership.on_stack:
            super()._alloc(op)
            return
        code, type, extents = self.code, op.attr.type, tuple(self.regs(op.args))
        if op in self.kernel.shared_offsets:
            assert not op.attr.zeroed, "see Note [Device form]"
            data = code.offset(self.thread.shared_memory(), self.kernel.shared_offsets[op])
        else:
            data = self._take(op, self.heap.pool_of[op], extents)
        owner = code.offset(data, -HEADER_BYTES) if isinstance(type, Record) else NULL
        reference = Ref(owner, data, extents, contiguous_strides(code, extents))
        self.values[op.result] = conform(code, reference, type)

    def _take(self, alloc: Op, pool: Pool, extents: Sequence[Reg]) -> Reg:
        code, thread, type = self.code, self.thread, alloc.attr.type
        position, width = self.heap.pools.index(pool), i64(self.kernel.width)
        capacity = thread.parameter(Parameter.POOLS + 2 * position + 1)
        count, used = memory.element_count(code, extents), code.load_word("i64", self.used[pool])
        end = code.intrinsic("uadd.sat", used, count)
        with code.rarely_unless(code.compare("ule", end, capacity)):
            needed = code.offset(thread.reach(thread.pointer(Parameter.NEEDED)), WORD * position)
            code.do(f"atomicrmw umax {needed}, {end} monotonic")
            shown = [(extent, I64) for extent in extents]
            thread.require(Reg("i1", "false"), alloc, memory.exhaustion(type), shown)
            code.do("unreachable")
        code.store_words([end], self.used[pool])

        slot, step = thread.slot, ONE
        if pool.arrangement is Arrangement.BY_THREAD:
            slot = code.add(code.mul(slot, width), thread.number)
        first = code.add(code.mul(slot, capacity), used)
        if pool.arrangement is Arrangement.INTERLEAVED:
            first, step = code.add(code.mul(first, width), thread.number), width
        data = self._element(thread.pointer(Parameter.POOLS + 2 * position), pool, first)
        if alloc.attr.zeroed or not isinstance(type, Array) or is_reference(type.element):
            self._clear(thread.reach(data), pool, count, step)
        return data

    def _element(self, data: Reg, pool: Pool, index: Reg) -> Reg:
        return self.code.let("ptr", f"getelementptr [{pool.element_size} x i8], {data}, {index}")

    def _clear(self, data: Reg, pool: Pool, count: Reg, step: Reg) -> None:
        code, size = self.code, pool.element_size
        head, (index,) = self._open_loop([ZERO])
        done = self._continue_if(code.compare("ult", index.reg, count))
        element = self._element(data, pool, code.mul(index.reg, step))
        code.do(f"store <{size} x i8> zeroinitializer, {element}, align {min(size & -size, WORD)}")
        code.extend(index, code.add(index.reg, ONE), code.block)
        code.jump(head)
        code.begin(done)
