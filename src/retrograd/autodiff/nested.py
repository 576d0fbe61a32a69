"""Expands the derivatives that compiled code asks for, innermost first.

Each becomes a call to ordinary IR before the next is taken, so no two levels can confuse their
perturbations.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import reachable_functions
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value, const, types_of
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, holds_floats
from retrograd.language.errors import CompileError

# (program, reverse, wrt, outputs) -> the derivative, and the parameters that it takes shadows of
Differentiate = Callable[
    [Program, bool, Sequence[int], Sequence[int]], tuple[Program, Sequence[int]]
]

_OVERLAP = "the derivative is ambiguous: two of its arguments overlap, and one is written"


def expand_derivatives(program: Program, differentiate: Differentiate) -> Program:
    while requests := _requests(program, program.entry):
        ready = (op for op in requests if not _requests(program, op.attr.name))
        if (request := next(ready, None)) is None:
            raise CompileError(
                "a function cannot ask for its own derivative",
                requests[0].at,
                hint="move the part to differentiate into a function of its own",
            )
        program = _expand(program, request, differentiate)
    return program


def _requests(program: Program, root: str) -> list[Op]:
    bodies = (program.functions[name] for name in reachable_functions(program, root))
    return [op for body in bodies for op in body.walk() if op.code in (ops.GRADIENT, ops.TANGENT)]


def _expand(program: Program, request: Op, differentiate: Differentiate) -> Program:
    name, reverse = request.attr.name, request.code is ops.GRADIENT
    inner = Program({f: program.functions[f] for f in reachable_functions(program, name)}, name)
    floats = [k for k, result in enumerate(inner.main.yields) if holds_floats(result.type)]
    derived, shadowed = differentiate(inner, reverse, request.attr.wrt, [0] if reverse else floats)
    suffix = f".{request.code.name}{len(program.functions)}"
    while any(each.endswith(suffix) for each in program.functions):
        suffix += "_"
    expander = _Expander(request, inner, shadowed, name + suffix, derived)
    functions = dict(program.map(expander.function).functions)
    for each, body in derived.functions.items():
        functions[each + suffix] = _Renamer(suffix).function(body)
    return replace(program, functions=functions)


class _Renamer(Rewriter):
    def __init__(self, suffix: str) -> None:
        super().__init__()
        self.suffix = suffix

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code not in ops.CALLS:
            return self.copy(op)
        names = zip(("name", "rule"), ops.callees(op), strict=False)
        attr = replace(op.attr, **{field: name + self.suffix for field, name in names})
        return self.b.emit_all(op.code, *self.each(op.args), attr=attr)


class _Expander(Rewriter):
    def __init__(
        self, request: Op, inner: Program, shadowed: Sequence[int], name: str, derived: Program
    ) -> None:
        super().__init__()
        self.request = request
        self.count = len(inner.main.params)
        self.written = Aliases(inner).written_params()
        self.shadowed = shadowed
        self.name = name
        self.derived = derived.main

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (op.code, op.attr) != (self.request.code, self.request.attr):
            return self.copy(op)
        b, args = self.b, self.each(op.args)
        primals, tangents = (
            args[: self.count],
            dict(zip(op.attr.wrt, args[self.count :], strict=False)),
        )
        arrays = [k for k, primal in enumerate(primals) if isinstance(primal.type, Array)]
        for j, k in combinations(arrays, 2):
            if j in self.written or k in self.written:
                apart = b.emit(ops.NOT, b.emit(ops.OVERLAPS, primals[j], primals[k]))
                b.check(apart, ValueError, _OVERLAP)
        extra = [self.shadow(primals[k], tangents.get(k)) for k in self.shadowed]
        if op.code is ops.GRADIENT:
            extra.append(const(1, op.results[0].type))
        passed = map(b.coerce, (*primals, *extra), types_of(self.derived.params))
        return b.call(self.name, list(passed), types_of(self.derived.yields))

    def shadow(self, primal: Value, tangent: Value | None) -> Value:
        if tangent is None:
            return self.b.alloc(ops.array_type(primal).element, self.b.shape(primal), zeroed=True)
        return self.b.copy(tangent) if isinstance(tangent.type, Array) else tangent
