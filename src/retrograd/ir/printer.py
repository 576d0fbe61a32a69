"""The text form of the IR. `parser.py` reads it back."""

import dataclasses
import json
from collections.abc import Iterable
from enum import Enum
from typing import Any

from retrograd.ir.nodes import Const, Op, Program, Region, Value
from retrograd.ir.types import Type
from retrograd.language.position import NOWHERE


def format_program(program: Program, positions: bool = True) -> str:
    """Values are numbered in order of definition, so equal programs print alike."""
    lines = [f"entry {program.entry}"]
    if program.overlaps:
        lines.append(f"overlaps {format_attr(program.overlaps)}")
    if program.exports:
        lines.append(f"exports {format_attr(program.exports)}")
    for name, body in program.functions.items():
        printer = _Printer(lines, positions)
        lines += ["", f"function {name}"]
        printer.region(body, "")
    return "\n".join(lines) + "\n"


def format_attr(attr: Any) -> str:
    if isinstance(attr, Type):
        return f"<{attr}>"
    if isinstance(attr, Enum):
        return f"{type(attr).__name__}.{attr.name}"
    if isinstance(attr, type):
        return f"class({json.dumps(attr.__module__)}, {json.dumps(attr.__qualname__)})"
    if isinstance(attr, tuple):
        return f"({', '.join(map(format_attr, attr))})"
    if dataclasses.is_dataclass(attr):
        stated = (
            f"{field.name}={format_attr(value)}"
            for field in dataclasses.fields(attr)
            if (value := getattr(attr, field.name)) != field.default
        )
        return f"{type(attr).__name__}({', '.join(stated)})"
    return json.dumps(attr)


class _Printer:
    def __init__(self, lines: list[str], positions: bool) -> None:
        self.lines = lines
        self.positions = positions
        self.numbers: dict[Value, int] = {}
        self.at = NOWHERE

    def define(self, values: Iterable[Value]) -> str:
        return ", ".join(
            f"%{self.numbers.setdefault(value, len(self.numbers))}:{value.type}" for value in values
        )

    def use(self, values: Iterable[Value]) -> str:
        return ", ".join(
            f"{json.dumps(value.value)}:{value.type}"
            if isinstance(value, Const)
            else f"%{self.numbers.get(value, '?')}"
            for value in values
        )

    def region(self, region: Region, indent: str) -> None:
        self.lines[-1] += f" {{ {self.define(region.params)} ->" if region.params else " {"
        for op in region.ops:
            self.op(op, indent + "  ")
        if region.yields:
            self.lines.append(f"{indent}  yield({self.use(region.yields)})")
        self.lines.append(indent + "}")

    def op(self, op: Op, indent: str) -> None:
        results = f"{self.define(op.results)} = " if op.results else ""
        attr = "" if op.attr is None else f"; {format_attr(op.attr)}"
        line = f"{indent}{results}{op.code.name}({self.use(op.args)}{attr})"
        if self.positions and op.at != self.at:
            file = "" if op.at.file == self.at.file else f"{json.dumps(op.at.file)}:"
            line += f" @{file}{op.at.line}"
            self.at = op.at
        self.lines.append(line)
        for region in op.regions:
            self.region(region, indent)
