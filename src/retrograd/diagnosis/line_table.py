"""Machine code that knows the line and the sweep of each instruction.

They travel through LLVM as debug information, which changes no instruction. So fused, vectorised
and threaded code is measured as it ordinarily runs. DWARF's "line" is the number of a place.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from retrograd.backends.cpu import Executable, ObjectCode
from retrograd.backends.cpu.entry import entry_symbol
from retrograd.backends.llvm.function import Writer
from retrograd.backends.llvm.ownership import Ownership
from retrograd.backends.llvm.unit import Unit
from retrograd.diagnosis.source import users_line
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.language.position import NOWHERE, Position

Place = tuple[Position, bool]  # a line, and whether of the reverse sweep

ENTRY = 1  # the place of the way in, from Python or from another piece
LIBRARY = 2  # and that of code that is not the user's
_MARK = "; place "


class Piece(NamedTuple):
    """What one object file is made from."""

    program: Program
    strict_float: bool
    linked_as: str  # none for the piece that Python calls


class LinedCode:
    """Before it calls other code, it stores its place at the address `marker`, if given one."""

    def __init__(self, pieces: Sequence[Piece], marker: int = 0) -> None:
        self.marker, self._numbers = marker, dict[Place, int]()
        made: list[_LinedExecutable] = []
        for piece in pieces:
            made.append(_LinedExecutable(self, piece, [each.code for each in made]))
        self.functions = made[-1].functions
        self.places: list[Place] = [(NOWHERE, False)] * (LIBRARY + 1) + list(self._numbers)
        first: Any = next(iter(self.functions.values()))
        tables = sorted(filter(None, (_runs(each.code, first.__self__.library) for each in made)))
        # Each run of instructions ends where the next starts. Those outside the code have place 0.
        self.starts, self.numbers = np.concatenate(tables).T

    def number(self, at: Position) -> int:
        if (line := users_line(at)) == NOWHERE:
            return LIBRARY
        place = line, bool(line.derivation and line.derivation.reverse)
        return self._numbers.setdefault(place, LIBRARY + 1 + len(self._numbers))

    def numbers_at(self, addresses: Any) -> Any:
        return self.numbers[np.searchsorted(self.starts, addresses, "right") - 1]


def _runs(code: ObjectCode, library: Any) -> list[tuple[int, int]]:
    """Addresses with their places, and then the end. None if nothing calls this code."""
    if not (address := library.find(next(iter(code.symbols.values())))):
        return []
    (image,) = code.images
    *table, (end, _) = next(rows for rows in _sequences(image) if ENTRY in dict(rows).values())
    base = address - next(offset for offset, place in table if place == ENTRY)
    return [(base + offset, place) for offset, place in (*table, (end, 0))]


class _LinedExecutable(Executable):
    most_shards = 0  # so that one table has every line

    def __init__(self, lined: LinedCode, piece: Piece, parts: Sequence[ObjectCode]) -> None:
        class Placing(_PlacingWriter):
            table = lined

        self.writer = Placing
        super().__init__(piece.program, piece.strict_float, parts, piece.linked_as)

    def _text_of(self, unit: Unit) -> str:
        module = unit.module
        file, whole = f"!{next(module.numbers)}", f"!{next(module.numbers)}"
        version = module.metadata("i32 2", '!"Debug Info Version"', "i32 3")
        dwarf = module.metadata("i32 2", '!"Dwarf Version"', "i32 4")
        ways_in = [f"@{unit.linked_as or entry_symbol(unit, name)}(" for name in unit.exports]
        placed, others = [], []
        for text in module.definitions:
            is_entry = any(each in text.partition("\n")[0] for each in ways_in)
            if is_entry or _MARK in text:
                scope, first = f"!{next(module.numbers)}", ENTRY if is_entry else LIBRARY
                placed.append(_with_places(text, scope, first))
                others.append(
                    f'{scope} = distinct !DISubprogram(name: "f", file: {file}, line: {first},'
                    f" scopeLine: {first}, type: !DISubroutineType(types: !{{}}),"
                    f" spFlags: DISPFlagDefinition, unit: {whole})"
                )
            else:
                others.append(text)
        module.definitions = [
            *others,
            *placed,  # side by side, so that the table has one sequence for them all
            f'{file} = !DIFile(filename: "places", directory: "")',
            f"{whole} = distinct !DICompileUnit(language: DW_LANG_Python, file: {file},"
            " emissionKind: LineTablesOnly)",
            f"!llvm.dbg.cu = !{{{whole}}}",
            f"!llvm.module.flags = !{{{version}, {dwarf}}}",
        ]
        return str(module)


class _PlacingWriter(Writer):
    table: LinedCode

    def __init__(self, unit: Unit, name: str, ownership: Ownership) -> None:
        super().__init__(unit, name, ownership)
        self.place = LIBRARY

    def move_to(self, place: int) -> None:
        self.place = place
        self.code.do(f"{_MARK}{place}")

    def leave_marker(self, place: int) -> None:
        if marker := self.table.marker:
            self.code.do(f"store volatile i64 {place}, ptr inttoptr (i64 {marker} to ptr)")

    def region(
        self, region: Region, params: Sequence[Value] = (), inherited: Sequence[Value] = ()
    ) -> Any:
        outer, is_whole = self.place, region is self.unit.program.main and not self.unit.linked_as
        if is_whole:
            self.leave_marker(LIBRARY)
        yields = super().region(region, params, inherited)
        self.move_to(outer)
        if is_whole:
            self.leave_marker(ENTRY)
        return yields

    def op(self, op: Op) -> None:
        if (place := self.table.number(op.at)) != LIBRARY:
            self.move_to(place)
            if op.code.is_call or op.code is ops.LAUNCH:
                self.leave_marker(place)
        super().op(op)

    def _inner_writer(self, captured: Sequence[Value]) -> Writer:
        inner = super()._inner_writer(captured)
        assert isinstance(inner, _PlacingWriter)
        inner.move_to(self.place)
        return inner


def _with_places(function: str, scope: str, place: int) -> str:
    head, *body, end = function.split("\n")
    lines = [f"{head.removesuffix('{')}!dbg {scope} {{"]
    for line in body:
        if line.startswith(_MARK):
            place = int(line.removeprefix(_MARK))
        elif line.endswith(":"):
            lines.append(line)
        else:
            lines.append(f"{line}, !dbg !DILocation(line: {place}, scope: {scope})")
    return "\n".join([*lines, end])


def _sequences(image: bytes) -> Iterator[list[tuple[int, int]]]:
    """Runs the line program of DWARF 4, section 6.2. Gives offsets, each with its line."""
    sections = llvm.ObjectFileRef.from_data(image).sections()
    data = next(each.data() for each in sections if (each.name() or b"").endswith(b"debug_line"))
    step, _, _, line_base, line_range, first_special = np.frombuffer(data[10:16], np.int8).tolist()
    operand_counts = data[15 : 15 + first_special]
    code = iter(data[10 + int.from_bytes(data[6:10], "little") :])

    def number(signed: bool = False) -> int:
        value = shift = 0
        for byte in code:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                break
        return value - (value >> (shift - 1) << shift) * signed

    rows, offset, line = list[tuple[int, int]](), 0, 1

    def add_row() -> None:
        """Line 0 is for an instruction that serves several, and goes with the one before."""
        rows.append((offset, line or (rows[-1][1] if rows else LIBRARY)))

    for opcode in code:
        if opcode >= first_special:
            offset += (opcode - first_special) // line_range * step
            line += line_base + (opcode - first_special) % line_range
            add_row()
        elif opcode == 0:
            if bytes(next(code) for _ in range(number())) == b"\1":  # end_sequence
                add_row()
                yield rows
                rows, offset, line = [], 0, 1
        elif opcode == 1:  # copy
            add_row()
        elif opcode == 2:  # advance_pc
            offset += number() * step
        elif opcode == 3:  # advance_line
            line += number(signed=True)
        elif opcode == 8:  # const_add_pc
            offset += (255 - first_special) // line_range * step
        else:
            for _ in range(operand_counts[opcode]):
                number()
