"""Takes a differentiated program apart, so that its large functions are compiled on their own.

    call(u, v; stage)   ->   linked(u, v; Summary("stage.0", writes=(1,)))

Note [Parts]. A part knows of its callers only which of its parameters may overlap, and they know of
it only a summary. So its code depends on its own text alone, and is found on disk when other
functions have been edited, when its lines have moved, or when another program calls it.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import (
    alone,
    called_by_threads,
    named_functions,
    reach,
    reachable_functions,
)
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value, types_of
from retrograd.ir.printer import format_program
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Scalar, Type, is_reference
from retrograd.language.position import Position
from retrograd.optimize.inlining import drop_unused_functions

LEAST_OPS = 60
LEAST_OPS_OF_A_RULE = 400  # which would otherwise be inlined, with its constant flags
_NUMBERED = re.compile(
    r'message="(?:[^"\\]|\\.)*"'
    r'|(?P<name>(?<=^entry ).+|(?<=^function ).+?(?= \{)|(?<=Callee\(name=")[^"]+)'
    r"|(?P<loops>(?<=identity=)\d+|(?<=local_to=\()[\d, ]+)",
    re.MULTILINE,
)

Apart = Callable[[str, int, int], bool]  # whether two parameters of a function never overlap


@dataclass(frozen=True, slots=True)
class Part:
    program: Program
    symbol: str

    def description(self) -> tuple[list[str], list[Position]]:
        """Text that has no trace of the rest of the program; and the positions that it numbers."""
        places: dict[Position, int] = {}
        lines = [places.setdefault(op.at, len(places)) for op in self.program.walk()]
        numbers: dict[str, int] = {}

        def renumbered(found: re.Match[str]) -> str:
            names = [found["name"]] if found["name"] else re.findall(r"\d+", found["loops"] or "")
            return " ".join(str(numbers.setdefault(n, len(numbers))) for n in names) or found[0]

        text = _NUMBERED.sub(renumbered, format_program(self.program, positions=False))
        return [self.symbol, text, str(lines)], list(places)


def separate(program: Program, rules: Collection[str], apart: Apart) -> tuple[Program, list[Part]]:
    """What is left of a program, and its parts, callees first."""
    order, threaded = reachable_functions(program, program.entry), called_by_threads(program)
    public = program.entry, *program.exports
    chosen = [
        name
        for name in order
        if program.functions[name].size >= (LEAST_OPS_OF_A_RULE if name in rules else LEAST_OPS)
        and name not in (*public, *threaded)
        and _can_stand_alone(program, name)
    ]
    if not chosen:
        return program, []
    aliases, linker, parts, stems = Aliases(program), _Linker(), [], Counter[str]()
    chosen = [name for name in chosen if not _passes_null(aliases, program.functions[name])]
    functions = dict(program.functions)
    for name in order:
        body = functions[name]
        if not linker.summaries.keys().isdisjoint(named_functions(body)):
            functions[name] = linker.function(body)
        if name in chosen:
            own = alone(replace(program, functions=functions), name)
            own = replace(own, overlaps=_overlaps(aliases, name, apart))
            stem = re.sub(r"[^A-Za-z_]+", "_", name)
            if summary := _summarise(own, f"rg.{stem}.{stems[stem]}.part"):
                stems[stem] += 1
                linker.summaries[name] = summary
                parts.append(Part(own, summary.symbol))
    return drop_unused_functions(replace(program, functions=functions)), parts


def _can_stand_alone(program: Program, name: str) -> bool:
    """A summary cannot tell the fields of a record apart, and only the entry can warn."""
    body = program.functions[name]
    below = reachable_functions(program, *named_functions(body))
    code = (op for each in (name, *below) for op in program.functions[each].walk())
    params, results = types_of(body.params), types_of(body.yields)
    return (
        name not in below
        and all(map(_is_plain, params + results))
        and not (any(map(_holds_references, params)) and any(map(is_reference, results)))
        and not any(op.code is ops.CHECK and issubclass(op.attr.exception, Warning) for op in code)
    )


def _is_plain(type: Type) -> bool:
    return _is_plain(type.element) if isinstance(type, Array) else isinstance(type, Scalar)


def _holds_references(type: Type) -> bool:
    return isinstance(type, Array) and is_reference(type.element)


def _passes_null(aliases: Aliases, body: Region) -> bool:
    """An access may move ahead of its branch unless its array is known to be null at times."""
    references = (each for each in (*body.params, *body.yields) if is_reference(each.type))
    return any(map(aliases.may_be_missing, references))


def _overlaps(aliases: Aliases, name: str, apart: Apart) -> tuple[tuple[int, ...], ...]:
    """The groups of a function's parameters that may share memory in some call."""
    params = aliases.program.functions[name].params
    sites = {k: aliases.reachable([p]) for k, p in enumerate(params) if is_reference(p.type)}
    meets: dict[int, list[int]] = {k: [] for k in sites}
    for j, k in combinations(sites, 2):
        is_flat = not any(map(_holds_references, types_of((params[j], params[k]))))
        distinct = is_flat and (apart(name, j, k) or not aliases.may_alias(params[j], params[k]))
        if sites[j] & sites[k] and not distinct:
            meets[j].append(k)
            meets[k].append(j)
    return tuple(sorted({tuple(sorted(reach([k], meets))) for k in sites if meets[k]}))


def _summarise(own: Program, symbol: str) -> ops.Summary | None:
    """A part's summary. None if it may leave a reference in its caller's memory."""
    aliases, body = Aliases(own), own.main
    given = aliases.reachable(body.params)
    for op in (op for op in own.walk() if op.code is ops.STORE):
        if is_reference(op.args[1].type) and aliases.sites(op.args[0]) & given:
            return None
    written = tuple(aliases.written_params())
    return ops.Summary(symbol, types_of(body.yields), written, tuple(_shares(aliases, body)))


def _shares(aliases: Aliases, body: Region) -> Iterator[tuple[int, int]]:
    known = [aliases.reachable([each]) for each in (*body.params, *body.yields)]
    for k, result in enumerate(body.yields):
        own = len(body.params) + k
        for position, sites in enumerate(known if is_reference(result.type) else ()):
            if position != own and sites & known[own]:
                yield k, position


class _Linker(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.summaries: dict[str, ops.Summary] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is not ops.CALL or op.attr.name not in self.summaries:
            return self.copy(op)
        return self.b.emit_all(ops.LINKED, *self.each(op.args), attr=self.summaries[op.attr.name])
