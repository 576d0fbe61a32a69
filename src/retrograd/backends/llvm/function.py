"""Writes one IR function as LLVM text: its ops, its calls, and the bodies outlined from it."""

from collections.abc import Callable, Iterable, Sequence

from retrograd.backends.llvm import arithmetic, memory, products, scattered
from retrograd.backends.llvm.foreign import call_python, call_routine
from retrograd.backends.llvm.frame import CONTEXT, CONTEXT_PARAM
from retrograd.backends.llvm.layout import (
    Lowered,
    Ref,
    conform,
    contiguous_strides,
    part_types,
    record_layout,
    size_of,
)
from retrograd.backends.llvm.ownership import LARGEST_ON_STACK, SPARE_BYTES, Ownership
from retrograd.backends.llvm.regions import RegionWriter
from retrograd.backends.llvm.text import NULL, ZERO, Code, Reg, i64, listed
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value
from retrograd.ir.types import I64, Record, Scalar, element_of, is_reference
from retrograd.runtime.context import HEADER_BYTES, WORD, Context

_ATTRIBUTES = "nounwind noinline"
SERIAL = '"retrograd-serial"'  # see Note [Glue]


def write_function(
    unit: Unit, name: str, new_writer: Callable[[Unit, str, Ownership], "Writer"]
) -> None:
    body = unit.program.functions[name]
    writer = new_writer(unit, name, unit.ownership(name))
    code = writer.code
    params = [code.fresh(part) for param in body.params for part in part_types(param.type)]
    writer.bind(body.params, params)
    type, attributes = _returned(writer.finish(writer.region(body))), _ATTRIBUTES
    if unit.can_call(name, name):  # as a loop, runaway recursion would never meet the stack's limit
        attributes += ' "disable-tail-calls"="true"'
    if name in unit.outlining.glue:
        attributes += " optnone"
    signature = f"@{unit.symbols[name]}({listed([CONTEXT_PARAM, *params])})"
    linkage = "" if unit.symbols[name] == unit.linked_as else "internal "
    code.define(f"{linkage}{type} {signature} {attributes}")


def call_function(unit: Unit, code: Code, name: str, args: Iterable[Reg]) -> list[Reg]:
    """Gives whether it failed, and then the parts of its results."""
    return _call(code, unit.symbols[name], unit.result_parts(name), args)


def _call(
    code: Code, symbol: str, types: Sequence[str], args: Iterable[Reg], declare: str | None = None
) -> list[Reg]:
    result = code.call(_returned(types), symbol, CONTEXT, *args, declare=declare)
    return [code.let(type, f"extractvalue {result}, {k}") for k, type in enumerate(["i1", *types])]


def _returned(types: Sequence[str]) -> str:
    """A function returns whether it failed, and then the parts of its results."""
    return f"{{{listed(['i1', *types])}}}"


class Writer(RegionWriter):
    """Writes a function, or the outlined body of a launch. `_name` writes the op of that name."""

    def __init__(self, unit: Unit, name: str, ownership: Ownership) -> None:
        super().__init__(unit, ownership)
        self.name = name
        self.stack_depths: dict[Value, int] = {}  # the loops around each buffer on the stack

    def op(self, op: Op) -> None:
        code, args = self.code, op.args
        if op.code.elementwise:
            self.values[op.result] = arithmetic.elementwise(code, op, self.regs(args))
        elif op.code in ops.VIEWS:
            self.values[op.result] = memory.view(code, op, self.ref(args[0]), self.regs(args[1:]))
        elif op in self.unit.outlining.nests:
            self._nest(op)
        else:
            getattr(self, f"_{op.code.name}")(op)

    # Lanes

    def _pack(self, op: Op) -> None:
        self.values[op.result] = self.code.join(self.regs(op.args))

    def _extract(self, op: Op) -> None:
        self.values[op.result] = self.code.lane(self.reg(op.args[0]), op.attr)

    def _total(self, op: Op) -> None:
        self.values[op.result] = arithmetic.total(self.code, self.reg(op.args[0]))

    def _gather(self, op: Op) -> None:
        (array, *operands), tags = op.args, self.unit.aliasing.tag(op.args[0])
        found = scattered.gather(self.code, op, self.ref(array), self.regs(operands), tags)
        self.values[op.result] = found

    def _scatter(self, op: Op) -> None:
        (array, *operands), tags = op.args, self.unit.aliasing.tag(op.args[0])
        scattered.scatter(self.code, op, self.ref(array), self.regs(operands), tags)

    # Memory

    def _dim(self, op: Op) -> None:
        self.values[op.result] = self.ref(op.args[0]).extents[op.attr]

    def _stride(self, op: Op) -> None:
        self.values[op.result] = self.ref(op.args[0]).strides[op.attr]

    def _overlaps(self, op: Op) -> None:
        self.values[op.result] = memory.overlaps(self.code, op, *map(self.ref, op.args))

    def _alloc(self, op: Op) -> None:
        code, type, extents = self.code, op.attr.type, tuple(self.regs(op.args))
        if (size := self.ownership.on_stack.get(op.result)) is not None:
            self.stack_depths[op.result] = code.loop_depth
            data = code.reserve(size, align=64)
            if size <= LARGEST_ON_STACK or op.attr.zeroed:
                code.clear(data, size)
            # A record's fields are found from its owner, which here is never counted.
            owner = code.offset(data, -HEADER_BYTES) if isinstance(type, Record) else NULL
        elif op.result in self.ownership.on_stack_if_small:
            owner, data = self._allocate_unless_small(op, extents)
        else:
            owner = self._allocate(op, extents)
            data = code.offset(owner, HEADER_BYTES)
        reference = Ref(owner, data, extents, contiguous_strides(code, extents))
        self.values[op.result] = conform(code, reference, type)

    def _allocate_unless_small(self, op: Op, extents: Sequence[Reg]) -> tuple[Reg, Reg]:
        """The owner and the data."""
        code, size = self.code, i64(size_of(op.attr.type.element))
        for extent in extents:
            size = memory.saturating_product(code, extent, size)
        self.stack_depths[op.result] = code.loop_depth
        spare = code.reserve(room := self.ownership.on_stack_if_small[op.result], align=64)
        small, large, done = map(code.label, ("small", "large", "allocated"))
        code.branch(code.compare("ule", size, i64(room)), small, large)
        code.begin(small)
        code.clear(spare, room if room == SPARE_BYTES else size)
        code.jump(done)
        code.begin(large)
        header = self._allocate(op, extents)
        heap, last = (header, code.offset(header, HEADER_BYTES)), code.block
        code.jump(done)
        code.begin(done)
        owner, data = code.phi(NULL, small), code.phi(spare, small)
        code.extend(owner, heap[0], last)
        code.extend(data, heap[1], last)
        return owner.reg, data.reg

    def _allocate(self, op: Op, extents: Sequence[Reg]) -> Reg:
        code, type = self.code, op.attr.type
        if isinstance(type, Record):
            layout = record_layout(type)
            size, owners, stride = i64(layout.size), i64(len(layout.owners)), i64(WORD)
        else:
            stride, count = i64(size_of(type.element)), memory.element_count(code, extents)
            size = memory.saturating_product(code, count, stride)
            owners = count if is_reference(type.element) else ZERO
        zeroed = i64(int(op.attr.zeroed or owners != ZERO))
        owner = self._new_buffer(size, zeroed, owners, stride)
        failure, shown = memory.exhaustion(type), [(each, I64) for each in extents]
        self.frame.require(code.compare("ne", owner, NULL), op, failure, shown)
        return owner

    def _new_buffer(self, size: Reg, zeroed: Reg, owners: Reg, stride: Reg) -> Reg:
        effects = "nounwind memory(inaccessiblemem: readwrite)"
        args = size, zeroed, owners, stride
        return self.code.call("noalias ptr", "rg_allocate", *args, declare=effects)

    def _place(self, access: Op) -> memory.Address:
        target, indices = access.args[0], ops.indices(access)
        tags = self.unit.aliasing.tag(target)
        # The trips of a loop all reuse the one place of a stack buffer that is made inside it.
        made_at = self.stack_depths.get(self.ownership.root(target), 0)
        if groups := [group for group, depth in self.groups if depth > made_at]:
            node = groups[0] if len(groups) == 1 else self.unit.module.metadata(*groups)
            tags += f", !llvm.access.group {node}"
        return memory.place_of(self.code, self.ref(target), target.type, self.regs(indices), tags)

    def _load(self, op: Op) -> None:
        self.values[op.result] = memory.load(self.code, self._place(op))
        if is_reference(op.result.type) and self.ownership.root(op.result) is op.result:
            self.frame.retain(self.ref(op.result).owner)

    def _store(self, op: Op) -> None:
        place, value = self._place(op), op.args[1]
        if not is_reference(value.type):
            reg = self.reg(value)
            stored = memory.written(self.code, reg, value.op.code) if value.op else reg
            memory.store(self.code, place, stored)
            return
        self.hand_over([value])
        replaced = memory.load_owner(self.code, place)
        memory.store(self.code, place, self.get(value))
        self.frame.release(replaced)

    def _accumulate(self, op: Op) -> None:
        place = self._place(op)
        memory.accumulate(self.code, place, self.reg(op.args[1]), op.attr)

    # Checks

    def _check(self, op: Op) -> None:
        shown = [(self.reg(arg), arg.type) for arg in op.args[1:] if isinstance(arg.type, Scalar)]
        self.frame.require(self.reg(op.args[0]), op, op.attr, shown)

    def _check_index(self, op: Op) -> None:
        code, (index, extent) = self.code, self.regs(op.args)
        inside = code.compare("ult", arithmetic.apply(code, ops.WRAP, I64, index, extent), extent)
        failure = ops.Failure(IndexError, ops.INDEX_FAILURE.format("{0}", "{1}", axis=op.attr))
        self.frame.require(inside, op, failure, [(index, I64), (extent, I64)])

    # Calls

    def _call(self, op: Op) -> None:
        name = op.attr.name
        if self.unit.can_call(name, self.name):
            self.frame.guard_stack(op)
            self.frame.poll()
        failed, *results = call_function(self.unit, self.code, name, self.flatten(op.args))
        self.frame.unwind_if(failed)
        self.bind(op.results, results)

    def _linked(self, op: Op) -> None:
        types = [part for result in op.results for part in part_types(result.type)]
        args = self.flatten(op.args)
        failed, *results = _call(self.code, op.attr.symbol, types, args, declare="nounwind")
        self.frame.unwind_if(failed)
        self.bind(op.results, results)

    def _multiply(self, op: Op) -> None:
        products.multiply(self.code, element_of(op.args[0].type), *map(self.ref, op.args))

    def _has_blas(self, op: Op) -> None:
        self.values[op.result] = Reg("i1", "true")

    def _vendor(self, op: Op) -> None:
        self.values[op.result] = Reg("i1", "false")

    def _foreign(self, op: Op) -> None:
        self._call_out(op, [*map(self.get, op.args)])

    def _perform(self, op: Op) -> None:
        self._foreign(op)

    def _call_out(self, op: Op, args: Sequence[Lowered]) -> None:
        if op.code is ops.PERFORM:
            self.frame.unwind_if(call_python(self.code, op.attr, args))
        else:
            call_routine(self.code, op.attr.name, self.reg(op.args[0]), args[1:])

    # Threads

    def _thread_count(self, op: Op) -> None:
        self.values[op.result] = self.frame.context(Context.THREADS)

    def _launch(self, op: Op) -> None:
        code, body = self.code, op.regions[0]
        inner = self._inner_writer(captured := body.free_values())
        chunk = inner.values[body.params[0]] = code.fresh("i64")
        inner.region(body)
        inner.code.do("ret i1 false")
        inner.frame.close("i1 true")
        regs, params = self._passed_to(inner, op, captured)
        stem = f"{self.unit.symbols[self.name]}.chunk"
        symbol = inner.code.share("i1", stem, [CONTEXT_PARAM, chunk, *params], _ATTRIBUTES)
        args = CONTEXT, *_closure(code, symbol, regs), self.reg(op.args[0])
        self.frame.unwind_if(code.call("zeroext i1", "rg_launch", *args, declare="nounwind"))

    # Outlining

    def _nest(self, loop: Op) -> None:
        """Write a loop that carries only scalars as a function, and call that."""
        captured = Region((), (loop,), ()).free_values()
        inner = self._inner_writer(captured)
        inner.code.loop_depth, inner.code.in_fallback = self.code.loop_depth, self.code.in_fallback
        (inner._for if loop.code is ops.FOR else inner._while)(loop)
        types = inner.finish(inner.flatten(loop.results))
        regs, params = self._passed_to(inner, loop, captured)
        stem = f"{self.unit.symbols[self.name]}.loop"
        attributes = _ATTRIBUTES + f" {SERIAL}" * (loop in self.unit.outlining.serial)
        symbol = inner.code.share(_returned(types), stem, [CONTEXT_PARAM, *params], attributes)
        failed, *results = _call(self.code, symbol, types, regs)
        self.frame.unwind_if(failed)
        self.bind(loop.results, results)

    def _inner_writer(self, captured: Sequence[Value]) -> "Writer":
        """An outlined body takes each captured register under the name that it has here."""
        inner = type(self)(self.unit, self.name, self.ownership)
        inner.values = {value: self.values[value] for value in captured}
        return inner

    def _passed_to(
        self, inner: "Writer", op: Op, captured: Sequence[Value]
    ) -> tuple[list[Reg], list[str]]:
        """The arguments of a finished body, and its parameters."""
        pieces = (v.regs if isinstance(v, Ref) else (v,) for v in map(self.get, captured))
        regs = inner.code.used(reg for each in pieces for reg in each)
        unshared = {self.ref(array).data for array in self.unit.aliasing.unshared(op, captured)}
        return regs, [f"ptr noalias {reg.name}" if reg in unshared else str(reg) for reg in regs]

    def finish(self, results: Sequence[Reg]) -> list[str]:
        """Return that it has not failed, and these results. Gives their types."""
        types = [part.type for part in results]
        whole = Reg(_returned(types), "zeroinitializer")
        for index, part in enumerate(results, 1):
            whole = self.code.let(whole.type, f"insertvalue {whole}, {part}, {index}")
        self.code.do(f"ret {whole}")
        self.frame.close(f"{whole.type} {{{listed(['i1 true', *(f'{t} poison' for t in types)])}}}")
        return types


def _closure(code: Code, symbol: str, captured: Sequence[Reg]) -> tuple[Reg, Reg]:
    """A function that the pool can call, and the memory from which it reads `captured`."""
    type, thunk = f"{{{listed(reg.type for reg in captured)}}}", Code(code.module)
    packed, chunk = code.fresh("ptr"), code.fresh("i64")
    code.prologue.append(f"{packed.name} = alloca {type}")
    for index, reg in enumerate(captured):
        field = f"getelementptr {type}, {packed}, i64 0, i32 {index}"
        code.do(f"store {reg}, {code.let('ptr', field)}")
        thunk.do(f"{reg.name} = load {reg.type}, {thunk.let('ptr', field)}")
    thunk.do(f"ret {thunk.call('i1', symbol, CONTEXT, chunk, *captured)}")
    opener = thunk.share("zeroext i1", f"{symbol}.open", [CONTEXT, packed, chunk], "nounwind")
    return Reg("ptr", f"@{opener}"), packed
