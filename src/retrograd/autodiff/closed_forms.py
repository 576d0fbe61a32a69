"""Differentiates a `builtin` by calling its rules. See Note [Builtins]."""

from collections.abc import Callable, Sequence

from retrograd.analysis.activity import Activity
from retrograd.analysis.dependence import Dependence
from retrograd.analysis.nesting import use_counts
from retrograd.autodiff.reverse.overwrites import Overwrites, exposed
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Region, Value, const, types_of, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import BOOL, Array, Scalar, shadow_type


def is_differentiated(op: Op, activity: Activity) -> bool:
    if op.code is not ops.BUILTIN:
        return False
    ends = op.args[: op.attr.varied], op.results
    return all(any(map(activity.is_active, values)) for values in ends)


def prepare_builtins(
    program: Program, wrt: Sequence[int], outputs: Sequence[int], reverse: bool, lasting: bool
) -> Program:
    """Tell each one that it is being differentiated, and keep what a reverse rule will read."""
    if not any(op.code is ops.BUILTIN for op in program.walk()):
        return program
    activity = Activity(program, wrt, outputs)
    return program.map(_Preparer(program, activity, reverse, lasting).function)


class _Preparer(Rewriter):
    def __init__(self, program: Program, activity: Activity, reverse: bool, lasting: bool) -> None:
        super().__init__()
        self.program, self.activity, self.reverse = program, activity, reverse
        self.aliases = aliases = activity.aliases
        self.overwrites = Overwrites(Dependence(program, aliases), lasting)
        writes = (aliases.written(op) for op in program.walk() if not op.regions)
        self.changeable = frozenset().union(*writes, exposed(program, aliases) if lasting else ())

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not is_differentiated(op, self.activity):
            return self.copy(op)
        b, args = self.b, self.each(op.args)
        if count := op.attr.values:
            parts = op.results[:count], op.results[count:]
            coupled = all(any(map(self.activity.is_active, part)) for part in parts)
            args[-2:] = b.add(args[-2], 1), b.add(args[-1], int(coupled))
        if not self.reverse:
            return b.emit_all(op.code, *args, attr=op.attr)
        read = _read_by(self.program.functions[op.attr.vjp], op)
        for k, arg in enumerate(op.args):
            if arg in read and self.overwrites.changes_after(op, arg):
                args[k] = b.coerce(b.copy(args[k]), arg.type)
        results = b.emit_all(op.code, *args, attr=op.attr)
        return [
            b.copy(new) if old in read and self.aliases.sites(old) & self.changeable else new
            for old, new in zip(op.results, results, strict=True)
        ]


def _read_by(rule: Region, op: Op) -> set[Value]:
    uses = use_counts(rule)
    pairs = zip((*op.args, *op.results), rule.params, strict=False)
    return {value for value, param in pairs if uses[param]}


def apply_rule(
    b: Builder,
    activity: Activity,
    op: Op,
    name: str,
    primal: Callable[[Value], Value],
    derivatives: Sequence[Value],
) -> Sequence[Value]:
    """Call the rule `name`, once for each lane. Its results are new memory."""
    rule = activity.aliases.program.functions[name]
    read = _read_by(rule, op)
    given = [primal(v) if v in read else zero(v.type) for v in (*op.args, *op.results)]
    wanted = [const(activity.is_active(arg), BOOL) for arg in op.args[: op.attr.varied]]

    def one_lane(derivatives: Sequence[Value]) -> Sequence[Value]:
        args = map(b.coerce, (*given, *derivatives, *wanted), types_of(rule.params))
        return b.call(name, list(args), types_of(rule.yields))

    first = derivatives[0].type
    element = first.element if isinstance(first, Array) else first
    assert isinstance(element, Scalar)
    if element.lanes == 1:
        return one_lane(derivatives)
    sources = [_in_memory(b, each) for each in derivatives]
    lanes = [
        one_lane([_lane(b, source, lane) for source in sources]) for lane in range(element.lanes)
    ]
    return [_joined(b, parts) for parts in zip(*lanes, strict=True)]


def _in_memory(b: Builder, value: Value) -> Value:
    if isinstance(value.type, Array):
        return value
    cell = b.alloc(value.type, [])
    b.store(cell, value, [])
    return cell


def _lane(b: Builder, array: Value, lane: int) -> Value:
    view = b.emit(ops.LANE, array, lane)
    return b.copy(view) if ops.array_type(array).rank else b.load(view, [])


def _joined(b: Builder, parts: Sequence[Value]) -> Value:
    parts = [_in_memory(b, part) for part in parts]
    type = ops.array_type(parts[0])
    whole = b.alloc(shadow_type(type.element, len(parts)), b.shape(parts[0]))
    for lane, part in enumerate(parts):
        b.copy_into(b.emit(ops.LANE, whole, lane), part)
    return whole if type.rank else b.load(whole, [])
