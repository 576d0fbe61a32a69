"""Writes the code around the kernels. It asks Python for what it cannot queue by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.llvm import memory
from retrograd.backends.llvm.frame import CONTEXT
from retrograd.backends.llvm.function import Writer
from retrograd.backends.llvm.layout import Ref, conform, contiguous_strides, size_of
from retrograd.backends.llvm.ownership import Ownership
from retrograd.backends.llvm.text import NULL, ONE, ZERO, Reg, i64
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value
from retrograd.ir.types import I64, Array, holds_numbers
from retrograd.runtime.context import HEADER_BYTES, WORD
from retrograd.runtime.cuda.driver import DeviceFull
from retrograd.runtime.cuda.requests import Request
from retrograd.runtime.cuda.vendor import ROUTINES


class HostWriter(Writer):
    def __init__(
        self, kernels: Mapping[Op, Kernel], unit: Unit, name: str, ownership: Ownership
    ) -> None:
        super().__init__(unit, name, ownership)
        self.kernels, self._body = kernels, unit.program.functions[name]

    def region(
        self, region: Region, params: Sequence[Value] = (), inherited: Sequence[Value] = ()
    ) -> list[Reg]:
        if region is self._body and any(map(self._may_queue, region.walk())):
            self._queue = self.code.load_word("ptr", self._request(Request.QUEUE, [ZERO]))
        return super().region(region, params, inherited)

    def _may_queue(self, op: Op) -> bool:
        if op.code is ops.ALLOC:
            return bool(op.attr.space == "device")
        return op.code is ops.KERNEL or (op.code is ops.STORE and self._is_on_device(op.args[0]))

    def _row(self, words: Sequence[Reg]) -> Reg:
        """The words of a request, with room before them for its number."""
        return self.code.offset(self.code.words([ZERO, *words]), WORD)

    def _ask(self, request: Request, row: Reg) -> None:
        start = self.code.offset(row, -WORD)
        self.code.store_words([i64(int(request))], start)
        self.frame.unwind_if(self.code.call("zeroext i1", "rg_request", CONTEXT, start, declare=""))

    def _request(self, request: Request, words: Sequence[Reg]) -> Reg:
        """Gives the words, as Python has left them."""
        self._ask(request, row := self._row(words))
        return row

    def _queue_or_request(self, request: Request, args: Sequence[Reg], row: Reg) -> None:
        code, native = self.code, f"rg_queue_{request.name.lower()}"
        asking, done = code.label("ask"), code.label("queued")
        code.branch(code.call("zeroext i1", native, self._queue, *args, declare=""), done, asking)
        code.begin(asking)
        self._ask(request, row)
        code.jump(done)
        code.begin(done)

    def _is_on_device(self, reference: Value) -> bool:
        sites = self.unit.aliasing.aliases.sites(reference) if holds_numbers(reference.type) else ()
        return any(site.op is None or site.op.attr.space == "device" for site in sites)

    def _alloc(self, op: Op) -> None:
        if op.attr.space != "device":
            super()._alloc(op)
            return
        self.ownership.on_stack.pop(op.result, None)
        code, type, extents = self.code, op.attr.type, tuple(self.regs(op.args))
        count = memory.element_count(code, extents)
        size = memory.saturating_product(code, count, i64(size_of(type.element)))
        wanted = [size, i64(int(op.attr.zeroed))]
        answer = self._row(wanted)
        self._queue_or_request(Request.ALLOCATE, [*wanted, answer], answer)
        owner, data = (code.load_word("ptr", answer, k) for k in range(2))
        failure = replace(memory.exhaustion(type, " on the GPU"), exception=DeviceFull)
        shown = [(n, I64) for n in extents]
        self.frame.require(code.compare("ne", owner, NULL), op, failure, shown)
        reference = Ref(owner, data, extents, contiguous_strides(code, extents))
        self.values[op.result] = conform(code, reference, type)

    def _load(self, op: Op) -> None:
        if not self._is_on_device(op.args[0]):
            super()._load(op)
            return
        copy, transfer = self._stand_in(op)
        self._request(Request.FETCH, transfer)
        self.values[op.result] = memory.load(self.code, copy)

    def _store(self, op: Op) -> None:
        if not self._is_on_device(op.args[0]):
            super()._store(op)
            return
        copy, transfer = self._stand_in(op)
        memory.store(self.code, copy, self.get(op.args[1]))
        self._queue_or_request(Request.SEND, transfer, self._row(transfer))

    def _stand_in(self, access: Op) -> tuple[memory.Address, list[Reg]]:
        """A place on the stack for the element, and the request that moves it."""
        remote = self._place(access)
        local = self.code.reserve(size := size_of(remote.type))
        return memory.element_at(self.code, local, remote.type), [local, remote.first, i64(size)]

    def _foreign(self, op: Op) -> None:
        """LAPACK and Python work on copies in the host's memory."""
        code, operands = self.code, {arg: self.get(arg) for arg in op.args}
        transfers: dict[Value, list[Reg]] = {}
        copies: dict[Value, Reg] = {}
        for array in filter(self._is_on_device, operands):
            remote, name = self.ref(array), Value(array.type)
            low, high = memory.address_range(code, remote, ops.array_type(array))
            size = code.intrinsic("usub.sat", high, low)
            owner = self._new_buffer(size, ZERO, ZERO, ZERO)
            self.frame.require(code.compare("ne", owner, NULL), op, memory.exhaustion(None))
            self.frame.hold(name, copies.setdefault(name, owner))
            start = code.offset(owner, HEADER_BYTES)
            shift = code.binary("sub", code.cast("ptrtoint", remote.data, "i64"), low)
            operands[array] = replace(
                remote, data=code.let("ptr", f"getelementptr i8, {start}, {shift}")
            )
            self._request(Request.FETCH, transfers.setdefault(array, [start, low, size]))
        self._call_out(op, [operands[arg] for arg in op.args])
        for array in filter(transfers.__contains__, op.outputs):
            self._request(Request.SEND, transfers[array])
        for name, owner in copies.items():
            self.frame.forget(name)
            self.frame.release(owner)

    def _vendor(self, op: Op) -> None:
        arrays = [arg for arg in op.args if isinstance(arg.type, Array)]
        if not all(map(self._is_on_device, arrays)):
            super()._vendor(op)
            return
        numbers = self.regs(op.args[len(arrays) :])
        routine = [each.__name__ for each in ROUTINES].index(op.attr)
        words = [i64(routine), i64(len(numbers)), *numbers, i64(len(arrays))]
        words += [word for array in arrays for word in self._window(array, {})]
        answer = self.code.load_word("i64", self._request(Request.VENDOR, words))
        self.values[op.result] = self.code.compare("ne", answer, ZERO)

    def _kernel(self, op: Op) -> None:
        code, kernel = self.code, self.kernels[op]
        parameters = code.reserve(WORD * kernel.parameter_words)
        for value, word in kernel.arguments.items():
            place = memory.element_at(code, code.offset(parameters, WORD * word), value.type)
            memory.store(code, place, self.get(value))
        words = [i64(list(self.kernels).index(op)), self.reg(op.args[0]), parameters]
        if kernel.heap.pools:
            written = kernel.heap.written()
            words += [*self._capacities(kernel), i64(len(written))]
            words += [word for each in written for word in self._window(each.array, each.fixed)]
            self._request(Request.LAUNCH, words)
        else:
            args = [*words[:2], i64(kernel.width), parameters]
            self._queue_or_request(Request.LAUNCH, args, self._row(words))

    def _capacities(self, kernel: Kernel) -> list[Reg]:
        code, heap = self.code, kernel.heap
        totals = dict.fromkeys(heap.pools, ZERO)
        for alloc in heap.known_sizes:
            extents = [code.intrinsic("smax", extent, ZERO) for extent in self.regs(alloc.args)]
            pool, count = heap.pool_of[alloc], memory.element_count(code, extents)
            totals[pool] = code.intrinsic("uadd.sat", totals[pool], count)
        return list(totals.values())

    def _window(self, array: Value, fixed: Mapping[int, Value]) -> list[Reg]:
        code, whole, type = self.code, self.ref(array), ops.array_type(array)
        extents, corner = list(whole.extents), [ZERO] * type.rank
        for axis, index in fixed.items():
            corner[axis] = self.reg(index)
            inside = code.compare("ult", corner[axis], extents[axis])
            extents[axis] = code.select(inside, ONE, ZERO)
            corner[axis] = code.select(inside, corner[axis], ZERO)
        data = memory.place_of(code, whole, type, corner, "").first
        size, rank = i64(size_of(type.element)), i64(type.rank)
        return [whole.owner, data, size, rank, *extents, *whole.strides]
