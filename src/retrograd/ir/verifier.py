"""Checks that a program is well formed: typed, in SSA form, and closed."""

from collections.abc import Iterable

from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Region, Value, types_of
from retrograd.ir.ops.registry import require, require_types
from retrograd.ir.types import BOOL, I64, Type

_WITH_REGIONS = frozenset({ops.FOR, ops.WHILE, ops.IF, ops.LAUNCH, ops.KERNEL})


class InvalidProgram(Exception):
    """A pass broke the IR. This is always our fault, never the user's."""


def verify(program: Program) -> None:
    defined: set[Value] = set()
    for name, body in program.functions.items():
        try:
            _Verifier(program, defined).region(body)
        except TypeError as error:
            raise InvalidProgram(f"in {name}: {error}") from error


def _region_signatures(op: Op) -> list[tuple[tuple[Type, ...], tuple[Type, ...]]]:
    """The parameter and yield types of each region that the op must have."""
    results = types_of(op.results)
    match op.code:
        case ops.FOR:
            return [((I64, *results), results)]
        case ops.WHILE:
            return [(results, (BOOL, *results[1:]))]
        case ops.IF:
            return [((), results)] * 2
        case ops.LAUNCH:
            return [((I64,), ())]
        case ops.KERNEL:
            return [((I64, I64), ())]
    return []


class _Verifier:
    def __init__(self, program: Program, defined: set[Value]) -> None:
        self.program = program
        self.defined = defined
        self.visible: set[Value] = set()

    def define(self, values: Iterable[Value]) -> None:
        for value in values:
            if value in self.defined:
                raise TypeError(f"{value} is defined twice")
            self.defined.add(value)
            self.visible.add(value)

    def use(self, values: Iterable[Value]) -> None:
        for value in values:
            if value not in self.visible and not isinstance(value, Const):
                raise TypeError(f"{value} is not in scope")

    def region(self, region: Region) -> None:
        self.define(region.params)
        for op in region.ops:
            try:
                self.op(op)
            except (TypeError, ValueError, IndexError, AttributeError) as error:
                raise TypeError(f"{op}: {error}") from error
        self.use(region.yields)
        self.visible.difference_update(region.values())

    def op(self, op: Op) -> None:
        self.use(op.args)
        require_types(op.results, op.code.infer(op.args, op.attr))
        if op.regions or op.code in _WITH_REGIONS:
            self.regions(op)
        if op.code.is_call:
            self.call(op)
        self.define(op.results)

    def regions(self, op: Op) -> None:
        for region, (params, yields) in zip(op.regions, _region_signatures(op), strict=True):
            require_types(region.params, params)
            require_types(region.yields, yields)
            self.region(region)

    def call(self, op: Op) -> None:
        for name in ops.callees(op):
            require(name in self.program.functions, f"there is no function {name}")
        if op.code in (ops.CALL, ops.OPAQUE_CALL):
            callee = self.program.functions[op.attr.name]
            require_types(op.args, types_of(callee.params))
            require_types(op.results, types_of(callee.yields))
