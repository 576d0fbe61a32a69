"""What the functions of one program share while they are written."""

import re
from collections.abc import Sequence

from retrograd.analysis.flow import reachable_functions
from retrograd.backends.llvm.aliasing import Aliasing
from retrograd.backends.llvm.layout import part_types
from retrograd.backends.llvm.loops import LoopPlanner
from retrograd.backends.llvm.ownership import Ownership, stored_types
from retrograd.backends.llvm.reports import Reports, first_error_of
from retrograd.backends.llvm.splitting import Outlining
from retrograd.backends.llvm.text import Module
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value
from retrograd.ir.types import is_reference
from retrograd.runtime import loader


class Unit:
    def __init__(self, program: Program, strict_float: bool, linked_as: str = "") -> None:
        """With a symbol that it is `linked_as`, other code calls the entry, and Python does not."""
        self.program, self.linked_as = program, linked_as
        self.exports = program.exports or (program.entry,)
        self.module = Module(approximate=loader.has_fma() and not strict_float)
        self.reports = Reports(first_error_of(linked_as))
        self._ownerships: dict[str, Ownership] = {}
        self.outlining = Outlining()
        self.aliasing = Aliasing(program, self.module)
        self.loops = LoopPlanner(self.module, self.aliasing, prompt=True)

        needed = {name for root in self.exports for name in reachable_functions(program, root)}
        names = [name for name in program.functions if name in needed]
        self.symbols = {
            name: f"f{k}.{re.sub(r'[^A-Za-z0-9]', '_', name)}" for k, name in enumerate(names)
        }
        if linked_as:
            self.symbols[program.entry] = linked_as
        # Everything that each function may call, however indirectly.
        self._below: dict[str, set[str]] = {}
        for name in names:
            callees = {each for op in program.functions[name].walk() for each in ops.callees(op)}
            self._below[name] = {f for each in callees for f in reachable_functions(program, each)}
        called = set[str]().union(*self._below.values())
        self.stored_by_calls = stored_types(
            op for f in called for op in program.functions[f].walk()
        )

    def ownership(self, name: str) -> Ownership:
        if name not in self._ownerships:
            body = self.program.functions[name]
            self._ownerships[name] = Ownership(body, self.stored_by_calls, self._kept_by)
        return self._ownerships[name]

    def _kept_by(self, call: Op) -> Sequence[Value]:
        if self.can_call(name := call.attr.name, name):
            has_references = any(is_reference(result.type) for result in call.results)
            return call.args if has_references or self.stored_by_calls else ()
        operands = zip(call.args, self.program.functions[name].params, strict=True)
        return [arg for arg, param in operands if param in self.ownership(name).escaping]

    def can_call(self, caller: str, callee: str) -> bool:
        return callee in self._below[caller]

    def result_parts(self, name: str) -> list[str]:
        yields = self.program.functions[name].yields
        return [part for value in yields for part in part_types(value.type)]
