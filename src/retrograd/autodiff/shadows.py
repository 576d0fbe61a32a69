"""Gives active memory a shadow that holds its derivatives, and follows every name.

    v = alloc(n); u, v = v, u   ->   v = alloc(n); dv = zeros(n); u, v, du, dv = v, u, dv, du

A shadow is viewed, carried, swapped, stored and passed wherever its primal is. There is one
shadow reference whatever the number of lanes, so no lane can be treated differently.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from retrograd.analysis.activity import Activity
from retrograd.analysis.flow import reachable_functions
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Region, Value, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Type, is_reference, shadow_type


@dataclass(frozen=True, slots=True)
class Shadowed:
    """A program whose entry takes a shadow after its own parameters for each of `shadowed`."""

    program: Program
    shadowed: tuple[int, ...]


class Shadower(Rewriter):
    """Shadows references. Forward mode extends it to scalars."""

    common_types: tuple[Type, ...] = ()  # of parameters that all functions take last, and hand on

    def __init__(self, program: Program, activity: Activity, lanes: int) -> None:
        super().__init__()
        self.program = program
        self.activity = activity
        self.lanes = lanes
        self.shadows: dict[Value, Value] = {}
        self.shapes: dict[Value, Sequence[Value]] = {}  # of the arrays that loops carry, by shadow
        self.common: Sequence[Value] = ()

    def has_shadow(self, value: Value) -> bool:
        return is_reference(value.type) and self.activity.is_active(value)

    def type_of(self, value: Value) -> Type:
        return shadow_type(value.type, self.lanes)

    def shadow(self, value: Value) -> Value:
        return self.shadows.get(value) or zero(self.type_of(value))

    def set_shadows(self, values: Iterable[Value], shadows: Iterable[Value]) -> None:
        for value, shadow in zip(values, shadows, strict=True):
            self.shadows[value] = self.b.coerce(shadow, self.type_of(value))

    def positions(self, values: Sequence[Value]) -> list[int]:
        return [k for k, value in enumerate(values) if self.has_shadow(value)]

    def run(self, params: Iterable[int], results: Callable[[], Iterable[Value]]) -> Shadowed:
        """Shadow every function. The entry takes shadows for at least `params`, and returns
        `results()` after its own."""
        program, main = self.program, self.program.main
        params = tuple(sorted({*params, *self.positions(main.params)}))
        functions = dict(program.functions)
        functions[program.entry] = self.extend(main, params, results)
        for name in called_functions(program)[1:]:
            body = program.functions[name]
            yields = [body.yields[k] for k in self.positions(body.yields)]
            functions[f"{name}.shadowed"] = self.extend(
                body, self.positions(body.params), lambda own=yields: map(self.shadow, own)
            )
        place = {k: len(main.params) + index for index, k in enumerate(params)}
        groups = (tuple(place[k] for k in group if k in place) for group in program.overlaps)
        overlaps = (*program.overlaps, *filter(None, groups))
        whole = replace(program, functions=functions, overlaps=overlaps)
        used = {name: functions[name] for name in reachable_functions(whole, whole.entry)}
        return Shadowed(replace(whole, functions=used), params)

    def extend(
        self, body: Region, params: Sequence[int], results: Callable[..., Iterable[Value]]
    ) -> Region:
        shadowed = [body.params[k] for k in params]
        types = [*(param.type for param in body.params), *map(self.type_of, shadowed)]
        self.b = Builder([*types, *self.common_types])
        self.set_shadows(shadowed, self.b.params[len(body.params) : len(types)])
        self.common = self.b.params[len(types) :]
        return self.b.finish([*self.inline(body, self.b.params[: len(body.params)]), *results()])

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code in ops.LOOPS:
            self.loop(op)
        elif op.code is ops.IF:
            self.branch(op)
        elif op.code is ops.CALL:
            self.call(op)
        else:
            self.bind(op.results, self.copy(op))
            self.follow(op)
        return None

    def follow(self, op: Op) -> None:
        """Do to the shadows what a plain op has just done to its operands."""
        b = self.b
        if op.code is ops.STORE and self.has_shadow(op.args[0]) and self.is_stored(op):
            b.store(self.shadow(op.args[0]), self.shadow(op.args[1]), self.each(op.args[2:]))
        for result in filter(self.has_shadow, op.results):
            if op.code is ops.ALLOC:
                attr = replace(op.attr, type=self.type_of(result), zeroed=True)
                shadow = b.emit(op.code, *self.each(op.args), attr=attr)
            elif op.code is ops.OPAQUE_CALL:
                shadow = b.zeros_like(self[result], self.lanes)
            else:
                attr = self.type_of(result) if op.code is ops.CAST else op.attr
                shadow = b.emit(
                    op.code, self.shadow(op.args[0]), *self.each(op.args[1:]), attr=attr
                )
            self.set_shadows([result], [shadow])

    def is_stored(self, store: Op) -> bool:
        """Whether the shadow container must see this store. A null clears what it held."""
        stored = store.args[1]
        return self.has_shadow(stored) or (
            is_reference(stored.type) and stored is zero(stored.type)
        )

    def loop(self, op: Op) -> None:
        every = ops.carried(op)
        shadowed = [each for each in every if any(map(self.has_shadow, (each.param, each.result)))]

        def trip(shadows: Sequence[Value]) -> list[Value]:
            self.set_shadows((each.param for each in shadowed), shadows)
            for each, shadow in zip(shadowed, shadows, strict=True):
                if isinstance(shadow.type, Array):
                    self.shapes[shadow] = self.b.shape(self[each.param])
            self.visit_all(op.regions[0])
            return [self.shadow(each.next) for each in shadowed]

        final = self.copy_loop(op, every, [self.shadow(each.initial) for each in shadowed], trip)
        self.set_shadows((each.result for each in shadowed), final)

    def branch(self, op: Op) -> None:
        positions = self.positions(op.results)

        def arm(region: Region) -> list[Value]:
            self.visit_all(region)
            return [self.shadow(region.yields[k]) for k in positions]

        merged = self.copy_branch(op, range(len(op.results)), arm)
        self.set_shadows((op.results[k] for k in positions), merged)

    def call(self, op: Op) -> None:
        callee = self.program.functions[op.attr.name]
        shadows = [self.shadow(op.args[k]) for k in self.positions(callee.params)]
        shadowed = [op.results[k] for k in self.positions(callee.yields)]
        types = [*op.attr.results, *map(self.type_of, shadowed)]
        args = [*self.each(op.args), *shadows, *self.common]
        results = self.b.call(f"{op.attr.name}.shadowed", args, types)
        self.bind(op.results, results[: len(op.results)])
        self.set_shadows(shadowed, results[len(op.results) :])


def called_functions(program: Program) -> list[str]:
    """The entry, then what it reaches by plain calls: not the insides of opaque calls."""
    names = [program.entry]
    for name in names:
        calls = (op for op in program.functions[name].walk() if op.code is ops.CALL)
        names += [new for new in dict.fromkeys(op.attr.name for op in calls) if new not in names]
    return names


def running_ops(program: Program) -> Iterator[Op]:
    """The ops of the `called_functions`."""
    return (op for name in called_functions(program) for op in program.functions[name].walk())
