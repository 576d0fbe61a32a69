"""What a report says of the barriers and flags in a program's kernels."""

from dataclasses import dataclass

from retrograd.ir import ops
from retrograd.ir.nodes import Program
from retrograd.language.position import Position


@dataclass(frozen=True, slots=True)
class SyncNote(Position):
    """Where a barrier stands, or a flag is set, and a pair of accesses that needs it."""

    conflict: ops.Conflict
    ids: tuple[int, ...] = ()  # of a flag

    @property
    def at(self) -> Position:
        return Position(self.file, self.line)

    @property
    def reason(self) -> str:
        kind, first, second = self.conflict.kind, self.conflict.first, self.conflict.second
        ids = f"id{'s' * (len(self.ids) > 1)} {', '.join(map(str, self.ids))}; " * bool(self.ids)
        quotes = (f"line {at.line} `{at.text}`" for at in (first, second))
        return f"{ids}{kind}: {', then '.join(quotes)}"


def barriers(program: Program) -> list[SyncNote]:
    """Those that only serve new memory are left out."""
    found = (op for op in program.walk() if op.code is ops.BARRIER and op.attr is not None)
    return [SyncNote(op.at.file, op.at.line, op.attr) for op in found]


def flags(program: Program) -> list[SyncNote]:
    found = (op for op in program.walk() if op.code is ops.FLAG_SET)
    return [SyncNote(op.at.file, op.at.line, op.attr.conflict, op.attr.ids) for op in found]
