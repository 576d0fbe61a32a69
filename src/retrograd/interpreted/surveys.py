"""For `explain`: asks each statement, when it first runs, whether it would compile on its own."""

import ast
import copy
import sys
from enum import Enum
from typing import Any

from retrograd.interpreted.compiled import obstacle
from retrograd.interpreted.outlines import Body, names_in, read_first, statement
from retrograd.interpreted.runs import survey
from retrograd.language.errors import CompileError
from retrograd.language.position import Position

_UNASKED = ast.Break, ast.Continue, ast.Pass, ast.Global, ast.Nonlocal, ast.Try, ast.Match
_BLOCKS = ast.For, ast.While, ast.If, ast.With


def survey_of(body: Body, node: Any) -> "Survey | None":
    return None if isinstance(node, _UNASKED) else Survey(body, copy.deepcopy(node))


class Survey:
    def __init__(self, body: Body, node: Any) -> None:
        self._body, self._node = body, node
        if isinstance(node, _BLOCKS):  # whose statements are asked in their turn
            node.body = [statement("pass", node)]
            vars(node).update(orelse=[])

    def ask(self) -> None:
        errors, frame = survey.get(), sys._getframe(1)
        if errors is None or self in errors or not errors.get(self._body.code):
            return
        variables, assigned = frame.f_locals, names_in([self._node], ast.Store)
        read = {k: variables[k] for k in read_first([self._node], set()) if k in variables}
        # In its function an axis or a name may be a constant, as it is here among the globals.
        fixed = {k: x for k, x in read.items() if _may_be_constant(x) and k not in assigned}
        passed = {k: x for k, x in read.items() if k not in fixed}
        function = self._body.outlined([self._node], passed, frame.f_globals | fixed)
        error = obstacle(function, list(passed.values()), {})
        errors[self] = error and self._at_home(error, function.__code__.co_filename)

    def _at_home(self, error: CompileError, file: str) -> CompileError:
        home = Position(self._body.code.co_filename, self._node.lineno)
        positions = (home if at.file == file else at for at in error.positions)
        return CompileError(error.message, *positions, hint=error.hint)


def _may_be_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_may_be_constant, value))
    return isinstance(value, int | str | Enum | None)
