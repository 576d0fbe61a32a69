"""Makes a call into an IR function over scalars and arrays alone, as derivative ops need.

Note [Outlines]. All that the call can reach is passed as leaves: its arguments, what its closures
capture, and the outside arrays that it reads. The outline builds instances of its own from those,
and hands back the fields that it assigns. So an outer derivative sees every path by which a value
enters the call, and an inner one varies only the leaves that it was asked to.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from retrograd.frontend.core.frame import Frame, IrFunction, PathEnds
from retrograd.frontend.core.globals import captured_value
from retrograd.frontend.core.values import Compound, Instance, Object, entries_of, kind_of
from retrograd.frontend.derivatives.values import copies
from retrograd.frontend.objects.closures import received
from retrograd.frontend.objects.instances import (
    IDENTITY,
    are_one,
    identity_of,
    load_field,
    new_instance,
    slots,
    store_field,
)
from retrograd.frontend.objects.leaves import put_together, take_apart
from retrograd.frontend.python.calls import call
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Region, Value, types_of
from retrograd.ir.types import Type
from retrograd.trees.kinds import InstanceKind, Kind, leaf_types
from retrograd.trees.sorts import TUPLE


class Interior:
    """An outline under construction, with its values built from its parameters.

    `extra(types)` gives the types of further parameters, after those of the leaves.
    """

    def __init__(
        self,
        caller: Frame,
        kinds: Sequence[Kind],
        captures: Sequence[int],
        extra: Callable[[list[Type]], list[Type]] = lambda types: [],
    ) -> None:
        hidden = [kind_of(captured_value(caller, number)) for number in captures]
        types = [type for kind in (*kinds, *hidden) for type in leaf_types(kind)]
        b = Builder([*types, *extra(types)], caller.b.at)
        self.frame = Frame(
            caller.session,
            caller.functions,
            IrFunction(b, tuple(kinds)),
            caller.scope,
            caller.function,
        )
        self.leaves, self.extra = b.params[: len(types)], b.params[len(types) :]
        self.instances: list[Instance] = []
        leaves = iter(self.leaves)
        built = [put_together(self.frame, k, leaves, self._make) for k in (*kinds, *hidden)]
        self.values = built[: len(kinds)]
        self.frame.unit.captures.update(zip(captures, built[len(kinds) :], strict=True))
        self._start = len(b.blocks[0].ops)

    @property
    def captures(self) -> tuple[int, ...]:
        """If the code has added to these, the outline must be built again with them all."""
        return tuple(self.frame.unit.captures)

    def _make(self, kind: InstanceKind, fields: dict[str, Object]) -> Instance:
        self.instances.append(new_instance(self.frame, kind.cls, fields, len(self.instances)))
        return self.instances[-1]

    def assigned_fields(self) -> list[tuple[int, str]]:
        """The fields, of its instances by number, that the code emitted so far may assign."""
        own = {each.value for each in self.instances}
        code = Region((), tuple(self.frame.b.blocks[0].ops[self._start :]), ())
        stored = {
            (op.args[0].type, op.args[2].value)
            for body in (code, *self.frame.functions.executed_by(code))
            for op in body.walk()
            if op.code is ops.STORE and len(op.args) == 3 and isinstance(op.args[2], Const)
            if op.args[0] in own or not (op.args[0].op and op.args[0].op.code is ops.ALLOC)
        }
        return [
            (number, name)
            for number, each in enumerate(self.instances)
            for name in each.kind.names
            if (each.kind, name) in self.frame.session.layouts.assigned
            and any((each.value.type, slot) in stored for slot in slots(each.kind, name))
        ]


@dataclass(frozen=True, slots=True, eq=False)
class Outline:
    """It takes the leaves of the callee, the arguments, the keywords and the `captures`. It gives
    those of the result and of the `updates`, then an identity for each instance among them."""

    name: str
    types: tuple[Type, ...]
    captures: tuple[int, ...]
    result: Kind | None  # None if it never returns
    updates: tuple[tuple[int, str], ...]


def outline(
    caller: Frame, kinds: tuple[Kind, ...], captures: tuple[int, ...] = (), fresh: bool = False
) -> Outline:
    """For a callee, a tuple of arguments and a dict of keywords of these kinds."""
    key = (Outline, kinds, captures, fresh)
    if isinstance(known := caller.functions.recall(key), Outline):
        return known
    inside = Interior(caller, kinds, captures)
    frame, (callee, args, keywords) = inside.frame, inside.values
    assert isinstance(args, Compound)
    try:
        named = entries_of(keywords) or {}
        result = frame.settled(call(frame, callee, list(args.items), named), "the result")
    except PathEnds:
        result = None
    if inside.captures != captures:
        return outline(caller, kinds, inside.captures, fresh)
    updates = tuple(inside.assigned_fields())
    yields: list[Value] = []
    if result is not None:
        fields = [load_field(frame, inside.instances[number], name) for number, name in updates]
        met: list[Instance] = []
        yields = take_apart(frame, Compound(TUPLE, (result, *fields)), met)
        yields = copies(frame.b, yields) if fresh else yields + [identity_of(frame, i) for i in met]
    kind = None if result is None else kind_of(result)
    made = Outline(caller.functions.new_name("outline"), types_of(yields), captures, kind, updates)
    caller.functions.define(made.name, frame.b.finish(yields), key, made)
    return made


class OutlinedCall:
    """A call that has been outlined, and not yet made. `values` are frozen."""

    def __init__(
        self,
        frame: Frame,
        values: Sequence[Object],
        captures: tuple[int, ...] = (),
        fresh: bool = False,
    ) -> None:
        self.frame = frame
        self.outline = outline(frame, tuple(map(kind_of, values)), captures, fresh)
        hidden = [captured_value(frame, number) for number in self.outline.captures]
        self._instances: list[Instance] = []
        self.leaves = take_apart(frame, Compound(TUPLE, (*values, *hidden)), self._instances)
        if self.outline.result is None:
            frame.b.call(self.outline.name, self.leaves, ())
            raise PathEnds
        self.result: Kind = self.outline.result
        self._require_apart()

    def finish(self, results: Sequence[Value]) -> Object:
        """Leave the instances as the call has left its own, and give its result."""
        frame, updates = self.frame, self.outline.updates
        fields = [self._instances[number].kind.fields[name] for number, name in updates]
        count = sum(len(leaf_types(kind)) for kind in (self.result, *fields))
        leaves, identities = iter(results), iter(results[count:])

        def make(kind: InstanceKind, fields: dict[str, Object]) -> Instance:
            return self._identify(new_instance(frame, kind.cls, fields), next(identities, None))

        result, *values = (put_together(frame, k, leaves, make) for k in (self.result, *fields))
        for (number, name), value in zip(updates, values, strict=True):
            store_field(frame, self._instances[number], name, value)
        return received(frame, result)

    def _identify(self, made: Instance, identity: Value | None) -> Instance:
        """The caller's own instance, if the call has handed that one back."""
        b, record = self.frame.b, made.value
        for number, own in enumerate(self._instances):
            if identity is not None and own.kind == made.kind:
                arms = (b.block(conditional=True).close([each]) for each in (own.value, record))
                (record,) = b.branch(b.emit(ops.EQ, identity, number), *arms)
        return replace(made, value=record)

    def _require_apart(self) -> None:
        """The outline makes two instances of one that is passed twice, which a write would show."""
        frame, b = self.frame, self.frame.b
        updated = {number for number, _ in self.outline.updates}
        for (j, first), (k, second) in combinations(enumerate(self._instances), 2):
            is_compared = (first.kind, IDENTITY) in frame.session.layouts.assigned
            if first.kind == second.kind and (is_compared or not updated.isdisjoint((j, k))):
                apart = b.emit(ops.NOT, are_one(frame, first, second))
                message = (
                    "the derivative is ambiguous: an instance is passed twice, and assigned to"
                    " or compared by `is`"
                )
                b.check(apart, ValueError, message)
