"""Writes one IR function as LLVM text: its regions, and the hand-over of its references."""

from collections.abc import Callable, Iterable, Sequence

from retrograd.backends.llvm import arithmetic, memory, products, scattered
from retrograd.backends.llvm.foreign import call_python, call_routine
from retrograd.backends.llvm.frame import CONTEXT, CONTEXT_PARAM, StackFrame
from retrograd.backends.llvm.layout import (
    Lowered,
    Ref,
    assemble,
    conform,
    constant,
    contiguous_strides,
    part_types,
    parts,
    record_layout,
    size_of,
)
from retrograd.backends.llvm.loops import STRIP, Polling
from retrograd.backends.llvm.ownership import LARGEST_ON_STACK, SPARE_BYTES, Ownership
from retrograd.backends.llvm.text import NULL, ONE, ZERO, Code, Phi, Reg, i64, listed
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value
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


class Writer:
    """Writes a function, or the outlined body of a launch. See Note [Ownership]."""

    def __init__(self, unit: Unit, name: str, ownership: Ownership) -> None:
        self.unit = unit
        self.name = name
        self.ownership = ownership
        self.code = Code(unit.module)
        self.frame = StackFrame(self.code, unit.reports)
        self.values: dict[Value, Lowered] = {}
        self.dying: list[Value] = []  # held roots that the current op is the last to use
        self.groups: list[tuple[str, int]] = []  # each access group, and its loop's depth
        self.stack_depths: dict[Value, int] = {}  # the loops around each buffer on the stack

    # Values

    def get(self, value: Value) -> Lowered:
        return constant(self.code, value) if isinstance(value, Const) else self.values[value]

    def reg(self, value: Value) -> Reg:
        reg = self.get(value)
        assert isinstance(reg, Reg)
        return reg

    def regs(self, values: Iterable[Value]) -> list[Reg]:
        return [self.reg(value) for value in values]

    def ref(self, value: Value) -> Ref:
        reference = self.get(value)
        assert isinstance(reference, Ref)
        return reference

    def flatten(self, values: Iterable[Value]) -> list[Reg]:
        return [part for value in values for part in parts(self.get(value), value.type)]

    def bind(self, values: Iterable[Value], flat: Iterable[Reg]) -> None:
        remaining = iter(flat)
        for value in values:
            self.values[value] = assemble(self.code, value.type, remaining)

    def hand_over(self, values: Sequence[Value], still_used_in: Region | None = None) -> list[Reg]:
        """The parts of `values`, with one count for each reference among them."""
        for value in values:
            if is_reference(value.type):
                root = self.ownership.root(value)
                needed = still_used_in is not None and self.ownership.is_used(root, still_used_in)
                # What was loaded from a root has an owner of its own, so it cannot take its count.
                if root in self.dying and not needed and self._shares_owner(value, root):
                    self.dying.remove(root)
                    self.frame.forget(root)
                else:
                    self.frame.retain(self.ref(value).owner)
        return self.flatten(values)

    def _shares_owner(self, value: Value, root: Value) -> bool:
        return self.ref(value).owner == self.ref(root).owner

    def release(self, roots: Iterable[Value]) -> None:
        for root in roots:
            self.frame.forget(root)
            self.frame.release(self.ref(root).owner)

    # Regions

    def region(
        self, region: Region, params: Sequence[Value] = (), inherited: Sequence[Value] = ()
    ) -> list[Reg]:
        """Write a region that holds `params` and `inherited`. Gives the parts of its yields."""
        held = set(self._keep([*inherited, *self._hold(params)], region))
        for index, op in enumerate(region.ops):
            self.dying = [r for r in self.ownership.last_used_by(region, index) if r in held]
            self.op(op)
            if not op.code.elementwise:
                fresh = self._hold(op.results)
                self.release(self.dying)
                held.update(self._keep(fresh, region))
        self.dying = [r for r in self.ownership.last_used_by(region, len(region.ops)) if r in held]
        lends = region in self.ownership.lending
        yields = (self.flatten if lends else self.hand_over)(region.yields)
        self.release(self.dying)
        return yields

    def _hold(self, values: Sequence[Value]) -> list[Value]:
        ownership = self.ownership
        references = (value for value in values if is_reference(value.type))
        counted = (r for r in references if r not in ownership.on_stack and r not in ownership.lent)
        roots = [r for r in counted if ownership.root(r) is r]
        for root in roots:
            self.frame.hold(root, self.ref(root).owner)
        return roots

    def _keep(self, roots: Sequence[Value], region: Region) -> list[Value]:
        """Release the roots that the region never uses, and give the others."""
        self.release([root for root in roots if not self.ownership.is_used(root, region)])
        return [root for root in roots if self.ownership.is_used(root, region)]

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

    # Control

    def _if(self, op: Op) -> None:
        code, inherited = self.code, self.dying
        labels, end = [code.label("then"), code.label("else")], code.label("endif")
        code.branch(self.reg(op.args[0]), *labels)
        arms = []
        for label, arm in zip(labels, op.regions, strict=True):
            code.begin(label)
            arms.append((self.region(arm, inherited=inherited), code.block))
            code.jump(end)
        code.begin(end)
        phis = [code.phi(part, arms[0][1]) for part in arms[0][0]]
        self._extend(phis, *arms[1])
        self.bind(op.results, (phi.reg for phi in phis))
        self.dying = []

    def _extend(self, phis: Sequence[Phi], values: Sequence[Reg], block: str) -> None:
        for phi, value in zip(phis, values, strict=True):
            self.code.extend(phi, value, block)

    def _open_loop(self, initial: Sequence[Reg]) -> tuple[str, list[Phi]]:
        code, before, head = self.code, self.code.block, self.code.label("loop")
        code.jump(head)
        code.begin(head)
        return head, [code.phi(part, before) for part in initial]

    def _continue_if(self, go: Reg) -> str:
        """Gives the label of the loop's exit."""
        body, done = self.code.label("body"), self.code.label("done")
        self.code.branch(go, body, done)
        self.code.begin(body)
        return done

    def _for(self, op: Op) -> None:
        code, count = self.code, self.reg(op.args[0])
        state, dying = self.hand_over(op.args[2:], op.regions[0]), self.dying
        polling = self.unit.loops.polling(op, nested=code.loop_depth > 0)
        if polling is Polling.EACH_STRIP:
            head, phis = self._open_loop([ZERO, *state])
            first, *state = (phi.reg for phi in phis)
            following = code.binary("add nuw nsw", first, i64(STRIP))
            last = code.intrinsic("smin", following, count)
            state = self._trips(op, first, last, state, poll=False)
            with code.rarely_unless(code.compare("sle", count, following)):
                self._poll_holding(op, state)
                code.jump(head, self.unit.loops.strip_hints())
                latch = code.block
            self._extend(phis, [following, *state], latch)
        else:
            state = self._trips(op, ZERO, count, state, poll=polling is Polling.EACH_TRIP)
        self.bind(op.results, state)
        self.dying = dying

    def _trips(self, op: Op, first: Reg, end: Reg, state: Sequence[Reg], poll: bool) -> list[Reg]:
        code = self.code
        head, phis = self._open_loop([first, *state])
        trip, *state = (phi.reg for phi in phis)
        done = self._continue_if(code.compare("slt", trip, end))
        self._loop_body(op, head, phis, [trip, *state], poll)
        code.begin(done)
        return state

    def _while(self, op: Op) -> None:
        state, dying = self.hand_over(op.args, op.regions[0]), self.dying
        head, phis = self._open_loop([ZERO, *state])
        trip, go, *state = (phi.reg for phi in phis)
        done = self._continue_if(go)
        self._loop_body(op, head, phis, [trip, *state], poll=True)
        self.code.begin(done)
        self.bind(op.results, [trip, *state])
        self.dying = dying

    def _loop_body(
        self, op: Op, head: str, phis: Sequence[Phi], params: Sequence[Reg], poll: bool
    ) -> None:
        code, body, outer = self.code, op.regions[0], (self.groups, self.code.in_fallback)
        if poll:
            self._poll_holding(op, params[1:])
        self.bind(body.params, params)
        code.loop_depth += 1
        code.in_fallback |= op.code is ops.FOR and op.attr.fallback
        if group := self.unit.loops.access_group(op):
            self.groups = [*self.groups, (group, code.loop_depth)]
        yields = self.region(body, body.params)
        self._extend(phis, [code.binary("add nuw nsw", params[0], ONE), *yields], code.block)
        code.jump(head, self.unit.loops.hints(op, code.in_fallback, group))
        code.loop_depth -= 1
        self.groups, code.in_fallback = outer

    def _poll_holding(self, loop: Op, state: Sequence[Reg]) -> None:
        """Poll between trips, with the carried references in their slots in case it unwinds."""
        carried = loop.regions[0].params[1:]
        self.bind(carried, state)
        held = self._hold(carried)
        self.frame.poll()
        for root in held:
            self.frame.forget(root)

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
