"""What a checkpoint of a loop must hold, and the code that saves and restores it.

Contents are restored into the very buffers that they came from, so every alias and view still
means what it did. The buffers that the caller can see get their final contents back at the end.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from retrograd.analysis.aliases import base
from retrograd.analysis.nesting import is_outside
from retrograd.autodiff.reverse.metering import bytes_of
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.replay import Replay, is_outward_write, replay_of
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Value, const, types_of
from retrograd.ir.types import I64, OPAQUE, Array, Record, Scalar, is_reference

RECORD_OVERHEAD = 128  # bytes
EARLIER, TRIP, HELD, STATE = range(4)  # the fields: HELD counts the earlier checkpoints' bytes too


@dataclass(frozen=True, eq=False)
class State:
    """Positions are among the wrapper's carried values after (start, count)."""

    wrapper: Op
    replay: Replay
    trades: dict[int, int]  # where each array that only trades places gets its next value from
    copied: tuple[Value, ...]  # arrays from outside whose contents a replay needs
    recopied: tuple[int, ...]  # the same, for the other carried arrays
    visible: tuple[Value, ...]  # what a replay may overwrite and the caller can see
    shadows: tuple[int, ...]  # carried shadows that a replay may make anew
    # Stand-ins for what the first run leaves: the last checkpoint, and the most bytes that a
    # checkpoint and the tape of one trip take.
    summary: tuple[Value, Value, Value]

    @property
    def carried(self) -> list[ops.Carried]:
        return ops.carried(self.wrapper)[2:]

    @property
    def is_nested(self) -> bool:
        """Whether a loop within has checkpoints. Each trip then has half of the budget."""
        return any(map(ops.is_segmented, self.wrapper.regions[0].walk()))

    def needs(self) -> list[Value]:
        """The primal values that the reverse sweep must have in order to drive the replays."""
        carried = self.carried
        traded = (carried[k].initial for k in self.trades)
        final = (carried[k].result for k in self.shadows)
        return [self.wrapper.results[0], *traded, *self.copied, *self.visible, *final]


def obstacle(primal: Primal, wrapper: Op) -> str:
    """Why a loop cannot be checkpointed, if it cannot."""
    aliases, changing, free = primal.aliases, _changing(primal, wrapper), _free(wrapper)
    carried = [each.param for each in ops.carried(wrapper) if is_reference(each.param.type)]
    changed = [v for v in (*free, *carried) if aliases.reachable([v]) & changing]
    containers = [value for value in (*changed, *carried) if not _is_plain_array(value)]
    if any(isinstance(value.type, Array) for value in containers):
        return "it changes a list of arrays or objects; one array with a row for each would do"
    if containers:
        return "it changes or replaces an object that has another name too, or may not be assigned"
    if any(map(aliases.may_be_missing, changed)):
        return "it changes a small array that only some paths assign"
    return ""


def _free(wrapper: Op) -> list[Value]:
    return [value for value in wrapper.regions[0].free_values() if is_reference(value.type)]


def _changing(primal: Primal, wrapper: Op) -> set[Value]:
    """The sites whose contents a replay must find as the first run did."""
    aliases, changing = primal.aliases, set[Value]()
    for op in (each for each in wrapper.regions[0].walk() if not each.regions):
        if aliases.read(op) and not primal.overwrites.is_unchanged(op):
            changing |= aliases.read(op)
        if aliases.written(op) and not (is_outward_write(op, wrapper) or _is_fresh(op, wrapper)):
            changing |= aliases.written(op)
    return changing


def state_of(primal: Primal, wrapper: Op) -> State | None:
    if obstacle(primal, wrapper):
        return None
    aliases, body, changing = primal.aliases, wrapper.regions[0], _changing(primal, wrapper)
    inner = next(op for op in body.ops if op.code is ops.FOR)
    carried, free = ops.carried(wrapper)[2:], _free(wrapper)

    def changes(value: Value) -> bool:
        return bool(aliases.sites(value) & changing)

    trades = _trades(ops.carried(inner))
    copied = [*free, *(carried[k].initial for k in trades)]
    others = [
        k for k, each in enumerate(carried) if k not in trades and is_reference(each.param.type)
    ]
    ends = [value for k in others for value in (carried[k].initial, carried[k].result)]
    main = primal.program.main
    seen = aliases.reachable((*main.params, *main.yields)) & changing
    shadows = set(primal.shadows.values())
    omitted = {
        op for op in body.walk() if is_outward_write(op, wrapper) and not changes(op.args[0])
    }
    return State(
        wrapper,
        replay_of(wrapper, omitted, {}),
        trades,
        copied=tuple(filter(changes, dict.fromkeys(copied))),
        recopied=tuple(k for k in others if changes(carried[k].param)),
        visible=tuple(v for v in dict.fromkeys([*copied, *ends]) if aliases.sites(v) & seen),
        shadows=tuple(k for k in others if carried[k].param in shadows),
        summary=(Value(OPAQUE), Value(I64), Value(I64)),
    )


def _is_fresh(write: Op, wrapper: Op) -> bool:
    """Whether a write goes to memory that its own trip has allocated."""
    if write.code.is_call or (made := base(write.args[0]).op) is None:
        return False
    return made.code is ops.ALLOC and not is_outside(made.result, wrapper)


def _is_plain_array(value: Value) -> bool:
    return isinstance(value.type, Array) and isinstance(value.type.element, Scalar)


def _trades(carried: Sequence[ops.Carried]) -> dict[int, int]:
    arrays = (each for each in carried if is_reference(each.param.type))
    cycles = (ops.cycle(carried, each.param) for each in arrays)
    return {carried.index(c[0]): carried.index(c[1 % len(c)]) for c in cycles if c}


class Checkpoints:
    """Emits code on checkpoints, which form a list linked from the latest to the first."""

    def __init__(self, b: Builder, state: State, primal: Callable[[Value], Value]) -> None:
        self.b = b
        self.state = state
        self.primal = primal
        params = [each.param for each in state.carried]
        self.saved = [k for k in range(len(params)) if k not in state.trades]
        copies = (ops.array_type(array) for array in self._with_contents(params, lambda v: v))
        contents = (Array(type.element, type.extents) for type in copies)
        self.type = Record((OPAQUE, I64, I64, *types_of(params[k] for k in self.saved), *contents))

    def _with_contents(
        self, values: Sequence[Value], find: Callable[[Value], Value]
    ) -> list[Value]:
        return [*map(find, self.state.copied), *(values[k] for k in self.state.recopied)]

    def field(self, checkpoint: Value, index: int) -> Value:
        return self.b.load(self.b.coerce(checkpoint, self.type), [const(index)])

    def size(self, values: Sequence[Value]) -> Value:
        """The bytes that a checkpoint of these carried values would copy or keep alive."""
        alive = [values[k] for k in self.saved if is_reference(values[k].type)]
        arrays = [*self._with_contents(values, self.primal), *alive]
        return self.b.add(bytes_of(self.b, *arrays), RECORD_OVERHEAD + 8 * len(self.type.fields))

    def save(self, earlier: Value, held: Value, trip: Value, values: Sequence[Value]) -> Value:
        b = self.b
        copies = map(b.copy, self._with_contents(values, self.primal))
        fields = [
            earlier,
            trip,
            b.add(held, self.size(values)),
            *(values[k] for k in self.saved),
            *copies,
        ]
        return b.coerce(b.record(self.type, map(b.coerce, fields, self.type.fields)), OPAQUE)

    def push(self, latest: Value, trip: Value, values: Sequence[Value]) -> Value:
        return self.save(latest, self.field(latest, HELD), trip, values)

    def pop_while(self, latest: Value, unwanted: Callable[[Value], Value]) -> Value:
        """The first checkpoint, at trip 0, always stays."""
        b = self.b

        def test(checkpoint: Value) -> tuple[Value, Value]:
            not_first = b.emit(ops.LT, 0, self.field(checkpoint, TRIP))
            return b.emit(ops.AND, not_first, unwanted(checkpoint)), checkpoint

        go, _ = test(latest)
        return b.while_loop(go, [latest], lambda _, each: test(self.field(each, EARLIER)))[1]

    def restore(self, checkpoint: Value) -> list[Value]:
        """Put the contents back, and give the carried values."""
        fields = iter([self.field(checkpoint, k) for k in range(STATE, len(self.type.fields))])
        found = dict(zip(self.saved, fields, strict=False))
        found.update(self._traded(self.field(checkpoint, TRIP)))
        values = [found[k] for k in range(len(found))]
        for array, contents in zip(self._with_contents(values, self.primal), fields, strict=True):
            self.b.copy_into(array, contents)
        return values

    def _traded(self, trip: Value) -> dict[int, Value]:
        """Trading again from the start keeps these names provably distinct; a load would not."""
        trades, carried = self.state.trades, self.state.carried
        order = list(trades)
        lengths = (len(_orbit(trades, k)) for k in order)
        initial = [self.primal(carried[k].initial) for k in order]
        names = self.b.for_loop(
            self.b.emit(ops.MOD, trip, math.lcm(*lengths)),
            initial,
            lambda _, *now: [now[order.index(trades[k])] for k in order],
        )
        return dict(zip(order, names, strict=True))


def _orbit(trades: dict[int, int], start: int) -> list[int]:
    orbit = [start]
    while trades[orbit[-1]] != start:
        orbit.append(trades[orbit[-1]])
    return orbit
