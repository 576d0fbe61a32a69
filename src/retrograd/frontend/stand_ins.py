"""Copies that stand in for views which the IR cannot express, and the check that none shows.

NumPy reshapes a strided array without copying where its strides happen to allow that. A copy means
the same as long as it is never written, and its source is not written while it is in use.
"""

from collections.abc import Mapping

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import Nesting
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Value
from retrograd.language.errors import CompileError


def check_stand_ins(program: Program, sources: Mapping[Value, Value]) -> None:
    """`sources` has, for a `reshape` of each finished copy, the array that it was copied from."""
    made = [op for op in program.walk() if op.code is ops.RESHAPE and op.result in sources]
    if not made:
        return
    aliases, nesting = Aliases(program), Nesting(program.functions.values())
    writes = [op for op in program.walk() if op.code.effect is Effect.WRITE]
    for op in made:
        own, source = aliases.sites(op.result), aliases.sites(sources[op.result])
        # Only the stores that fill the copy name it directly.
        culprits = [w for w in writes if w.args[0] is not op.args[0] and aliases.written(w) & own]
        culprits += (
            w for w in _meanwhile(op, aliases, nesting, writes) if aliases.written(w) & source
        )
        if culprits:
            raise CompileError(
                "this may be a view in NumPy but is a copy here, and a write could tell them apart",
                op.at,
                culprits[0].at,
                hint="call .copy() on the array first, or index the array itself",
            )


def _meanwhile(made: Op, aliases: Aliases, nesting: Nesting, writes: list[Op]) -> list[Op]:
    """The ops that can run while a copy is still to be read."""
    region, own = nesting.home[made], aliases.sites(made.result)
    later = region.ops[region.ops.index(made) :]
    held = [write.args[1] for write in writes]
    if own & aliases.reachable([*region.yields, *held]):
        return writes
    last = max((k for k, op in enumerate(later) if aliases.read(op) & own), default=0)
    return list(later[: last + 1])
