"""Which values and which memory carry a derivative: those that depend on a differentiated
parameter and also reach a differentiated result."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from retrograd.analysis.aliases import Aliases, SiteClasses, accessed_field
from retrograd.analysis.flow import reach, transfers
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Value
from retrograd.ir.types import holds_floats, is_float, is_reference

Graph = dict[Hashable, list[Hashable]]


class Activity:
    """Sites that one reference can mean form one class, and are active together.

    So whichever buffer a name holds at run time, it has a shadow if the name has one.
    """

    def __init__(self, program: Program, wrt: Sequence[int], outputs: Sequence[int]) -> None:
        self.aliases = Aliases(program)
        inner = (region for op in program.walk() for region in op.regions)
        values = (v for region in (*program.functions.values(), *inner) for v in region.values())
        self._classes = SiteClasses(self.aliases.sites(v) for v in values if is_reference(v.type))

        onward: Graph = defaultdict(list)
        backward: Graph = defaultdict(list)
        holders: Graph = defaultdict(list)
        for op in program.walk():
            for source, target in self._dependences(op, program):
                onward[source].append(target)
                backward[target].append(source)
            if op.code is ops.STORE and is_reference(op.args[1].type):
                holders[self._class(op.args[1])].append(self._class(op.args[0]))

        main = program.main
        self._varied = reach((self._node(main.params[k]) for k in wrt), onward)
        useful = reach((self._node(main.yields[k]) for k in outputs), backward)
        self._active = self._varied & useful
        classes = (node[0] for node in self._active if isinstance(node, tuple))
        self._shadowed = reach(classes, holders) - {None}

    def is_active(self, value: Value) -> bool:
        """Whether a scalar has a derivative, or a reference has a shadow."""
        if is_reference(value.type):
            return self._class(value) in self._shadowed
        return value in self._active

    def is_varied(self, value: Value) -> bool:
        """Whether a scalar or an array depends on a differentiated parameter, useful or not."""
        return self._node(value) in self._varied

    def is_active_access(self, access: Op) -> bool:
        """Whether a load or a write touches floats that have derivatives."""
        value = access.result if access.code is ops.LOAD else access.args[1]
        return is_float(value.type) and self._slot(access) in self._active

    def _dependences(self, op: Op, program: Program) -> Iterable[tuple[Hashable, Hashable]]:
        if op.code.elementwise:
            if is_float(op.result.type) and op.code.partials is not ops.flat:
                return [(arg, op.result) for arg in op.args if _can_vary(arg)]
        elif op.code is ops.LOAD:
            return [(self._slot(op), op.result)] if is_float(op.result.type) else []
        elif op.code.effect is Effect.WRITE:
            return [(op.args[1], self._slot(op))] if _can_vary(op.args[1]) else []
        elif op.code is ops.OPAQUE_CALL:
            inputs = [self._node(arg) for arg in ops.varied(op) if holds_floats(arg.type)]
            outputs = [self._node(result) for result in op.results if holds_floats(result.type)]
            return [*((node, op) for node in inputs), *((op, node) for node in outputs)]
        elif op.code.effect is Effect.NESTED:
            return [pair for pair in transfers(op, program) if _can_vary(pair[0])]
        return []

    def _node(self, value: Value) -> Hashable:
        """A scalar itself, or the elements of an array."""
        return (self._class(value), None) if is_reference(value.type) else value

    def _slot(self, access: Op) -> Hashable:
        return self._class(access.args[0]), accessed_field(access)

    def _class(self, reference: Value) -> Value | None:
        return self._classes.of(self.aliases.sites(reference))


def _can_vary(value: Value) -> bool:
    return is_float(value.type) and not isinstance(value, Const)
