"""Where values pass unchanged: through loops, branches and calls."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value

Node = TypeVar("Node")


def transfers(op: Op, program: Program) -> Iterator[tuple[Value, Value]]:
    """Each (source, target) such that this op can hand `source` on as `target`."""
    if op.code in ops.LOOPS:
        for each in ops.carried(op):
            for source in (each.initial, each.next):
                yield source, each.param
                yield source, each.result
    elif op.code is ops.IF:
        for arm in op.regions:
            yield from zip(arm.yields, op.results, strict=True)
    elif op.code.is_call and not op.code.declare:
        callee = program.functions[op.attr.name]  # a derivative op has more operands and results
        yield from zip(op.args, callee.params, strict=False)
        yield from zip(callee.yields, op.results, strict=False)


def needs(op: Op) -> Iterator[tuple[Value, tuple[Op | Value, ...]]]:
    """Each value that a loop or a branch merges, with what must be kept if it is."""
    if op.code is ops.IF:
        for k, result in enumerate(op.results):
            yield result, (op, *(arm.yields[k] for arm in op.regions))
    for each in ops.carried(op) if op.code in ops.LOOPS else ():
        yield each.result, (each.param,)
        yield each.param, (op, each.initial, each.next)


def reach(starts: Iterable[Node], graph: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """The starts, and all that the graph leads to from them."""
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = [node for node in graph.get(pending.pop(), ()) if node not in found]
        found.update(fresh)
        pending += fresh
    return found


def named_functions(code: Region) -> list[str]:
    """The function that each call runs, and its rules, in source order."""
    return [name for op in code.calls for name in ops.callees(op)]


def reachable_functions(program: Program, *roots: str) -> list[str]:
    """The roots and all that they call, callees first except around a cycle."""
    order: list[str] = []
    seen: set[str] = set()

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for callee in named_functions(program.functions[name]):
                visit(callee)
            order.append(name)

    for root in roots:
        visit(root)
    return order


def called_within(program: Program, is_chosen: Callable[[Op], bool]) -> list[str]:
    """The functions that run within the chosen loops."""
    loops = filter(is_chosen, program.walk())
    return reachable_functions(
        program, *(f for op in loops for f in named_functions(op.regions[0]))
    )


def called_by_threads(program: Program) -> list[str]:
    """The functions that run within threaded loops, whose scheduling must see inside them."""
    return called_within(program, ops.is_threaded)


def happening_once(program: Program, code: Region) -> list[Op]:
    """The ops that the outside world sees, in some code and in all the functions that it names."""
    called = reachable_functions(program, *named_functions(code))
    bodies = code, *(program.functions[name] for name in called)
    return [op for body in bodies for op in body.walk() if op.declared and op.declared.once]


def alone(program: Program, name: str) -> Program:
    """A function and all that it names, as a program of its own."""
    return Program({f: program.functions[f] for f in reachable_functions(program, name)}, name)
