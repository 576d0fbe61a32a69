"""The program to be reversed, with its shadows in place, and what is known about it."""

from collections.abc import Sequence
from dataclasses import replace

from retrograd.analysis.activity import Activity
from retrograd.analysis.aliases import Sites
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.flow import reachable_functions
from retrograd.analysis.nesting import Nesting
from retrograd.analysis.overwrites import Overwrites
from retrograd.autodiff.preparation import prepare
from retrograd.autodiff.reverse.frames import Frame
from retrograd.autodiff.reverse.renewals import find_renewals, handed_on_in
from retrograd.autodiff.reverse.steepness import Steepness
from retrograd.autodiff.shadows import Shadower
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Effect, Op, Program, Region, Value
from retrograd.ir.types import Array, Layout, Type, is_float, shadow_type


class Primal:
    """The shadowed program.

    With `reusable`, the reverse sweep runs after the call has returned, any number of times.
    """

    def __init__(
        self,
        program: Program,
        wrt: Sequence[int],
        outputs: Sequence[int],
        lanes: int,
        reusable: bool,
    ) -> None:
        program, activity = prepare(program, wrt, outputs)
        shadower = Shadower(program, activity, lanes)
        arrays = [k for k in wrt if isinstance(program.main.params[k].type, Array)]
        shadowed = shadower.run(arrays, tuple)
        self.program = shadowed.program
        self.shadowed_params = shadowed.shadowed
        self.shadows = {shadower[value]: shadow for value, shadow in shadower.shadows.items()}
        self.lanes = lanes
        self.reusable = reusable
        self.activity = Activity(self.program, wrt, outputs)
        self.aliases = self.activity.aliases
        self.steepness = Steepness(self.activity)
        self.nesting = Nesting(self.program.functions.values())
        self._dependence = Dependence(self.program, self.aliases)
        self.overwrites = Overwrites(self._dependence, reusable)
        self.deferred = self._deferrable_shadows()
        renewals = () if reusable else find_renewals(self.program, shadower.shapes)
        self.renewals = {v: each for each in renewals for v in (each.carried.param, each.made)}
        self.frames: dict[str, Frame] = {}  # of the callees that have been laid out
        self._shared_sites: dict[Op, Sites] = {}
        self._has_adjoint: dict[Op | str, bool] = {}

    def is_active_scalar(self, value: Value) -> bool:
        return is_float(value.type) and self.activity.is_active(value)

    def active_positions(self, values: Sequence[Value]) -> list[int]:
        return [k for k, value in enumerate(values) if self.is_active_scalar(value)]

    def seed_type(self, value: Value) -> Type:
        """The type of an adjoint that is passed as a value."""
        type = shadow_type(value.type, self.lanes)
        return replace(type, layout=Layout.CONTIGUOUS) if isinstance(type, Array) else type

    def is_pooled(self, body: Region) -> bool:
        """Whether a function calls itself, and only ever from one thread. See `pools`."""
        calls = (op for op in body.walk() if op.code is ops.CALL)
        own = [op for op in calls if self.program.functions[op.attr.name] is body]
        loops = (loop for op in own for loop in self.nesting.loops(self.nesting.home[op]))
        return bool(own) and all(loop.code is ops.WHILE or loop.args[1] is FALSE for loop in loops)

    def local_to(self, alloc: Op) -> tuple[int, ...]:
        """The threaded loops around an `alloc`, by identity, whose trips never share its memory."""
        around = filter(ops.is_threaded, self.nesting.loops(self.nesting.home[alloc]))
        own = (loop.attr.identity for loop in around if alloc.result not in self._shared(loop))
        return tuple(sorted({*alloc.attr.local_to, *own} - {0}))

    def _shared(self, loop: Op) -> Sites:
        if loop not in self._shared_sites:
            body = loop.regions[0]
            self._shared_sites[loop] = self.aliases.reachable([*body.free_values(), *body.params])
        return self._shared_sites[loop]

    def commutes(self, loop: Op) -> bool:
        """Asked only where running forwards helps: in an innermost loop, which may vectorise, and
        in the loop around it, whose rows the processor then fetches ahead."""
        inner = (op for op in loop.regions[0].walk() if op.code in ops.LOOPS)
        deep = any(op.code in ops.LOOPS for each in inner for op in each.regions[0].walk())
        return loop.code is ops.FOR and not deep and self._dependence.trips_commute(loop)

    def has_adjoint(self, op: Op) -> bool:
        """Whether the reverse sweep has work to do for this op."""
        if not op.regions:
            return self.is_reversed(op.attr.name) if op.code is ops.CALL else self._is_active(op)
        if op not in self._has_adjoint:
            inner = (each for region in op.regions for each in region.ops)
            self._has_adjoint[op] = self._is_active(op) or any(map(self.has_adjoint, inner))
        return self._has_adjoint[op]

    def is_reversed(self, function: str) -> bool:
        if function not in self._has_adjoint:
            bodies = [
                self.program.functions[f] for f in reachable_functions(self.program, function)
            ]
            self._has_adjoint[function] = any(
                self.active_positions(body.yields) or any(map(self._is_active, body.walk()))
                for body in bodies
            )
        return self._has_adjoint[function]

    def _is_active(self, op: Op) -> bool:
        if op.code.effect is Effect.WRITE:
            return self.activity.is_active_access(op)
        if op.code is ops.ALLOC:
            shadow = self.shadows.get(op.result)
            return self.reusable and shadow is not None and shadow not in self.deferred
        if op.code is ops.OPAQUE_CALL:
            return any(map(self.activity.is_active, op.results))
        return any(map(self.is_active_scalar, op.results))

    def _deferrable_shadows(self) -> set[Value]:
        """New shadows, and views of them, that never pass to another name.

        The reverse sweep allocates these itself, so they are not all alive at once.
        """
        made = {v: v for v in self.shadows.values() if v.op is not None and v.op.code is ops.ALLOC}
        for op in self.program.walk():
            if op.code in ops.VIEWS and op.args[0] in made:
                made[op.result] = made[op.args[0]]
        fixed = {made[value] for value in handed_on_in(self.program) if value in made}
        return {value for value, root in made.items() if root not in fixed}
