"""Writes regions, branches and loops as LLVM text, with the hand-over of their references."""

from collections.abc import Iterable, Sequence

from retrograd.backends.llvm.frame import StackFrame
from retrograd.backends.llvm.layout import (
    Lowered,
    Ref,
    assemble,
    constant,
    parts,
)
from retrograd.backends.llvm.loops import STRIP, Polling
from retrograd.backends.llvm.ownership import Ownership
from retrograd.backends.llvm.text import ONE, ZERO, Code, Phi, Reg, i64
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value
from retrograd.ir.types import is_reference


class RegionWriter:
    """See Note [Ownership]. A subclass writes the ops that have no regions."""

    def __init__(self, unit: Unit, ownership: Ownership) -> None:
        self.unit = unit
        self.ownership = ownership
        self.code = Code(unit.module)
        self.frame = StackFrame(self.code, unit.reports)
        self.values: dict[Value, Lowered] = {}
        self.dying: list[Value] = []  # held roots that the current op is the last to use
        self.groups: list[tuple[str, int]] = []  # each access group, and its loop's depth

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
        raise NotImplementedError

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
