"""Makes a function of some statements of another, so that they can be compiled without the rest."""

import ast
import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

from retrograd.interpreted.compiled import defined
from retrograd.interpreted.rewriting import placed, with_room

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.GeneratorExp, ast.ClassDef
_LOOKING_AT_LOCALS = frozenset({"locals", "vars", "eval", "exec"})


def names_in(nodes: Iterable[Any], context: Any = ast.expr_context) -> set[str]:
    """The names that these mention: all, or those that they `ast.Load` or `ast.Store`."""
    found = set[str]()
    for each in walk(nodes):
        if isinstance(each, ast.Name) and isinstance(each.ctx, context):
            found.add(each.id)
        elif issubclass(ast.Store, context) and isinstance(each, ast.alias):
            found.add(each.asname or each.name.partition(".")[0])
        elif issubclass(ast.Store, context) and isinstance(getattr(each, "name", None), str):
            found.add(each.name)  # of a definition, a caught exception or a pattern
    return found


def walk(nodes: Iterable[Any]) -> Iterator[Any]:
    return (each for node in nodes for each in ast.walk(node))


def place_of(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def read_first(statements: Sequence[Any], bound: set[str]) -> set[str]:
    """The names that these may read before they assign them. `bound` gains those sure to be."""
    found = set[str]()
    for each in statements:
        if isinstance(each, ast.For):
            found |= read_first([each.iter], bound)
            found |= read_first(each.body, bound | names_in([each.target], ast.Store))
            found |= read_first(each.orelse, set(bound))
        elif isinstance(each, ast.If | ast.While):
            found |= read_first([each.test], bound)
            found |= read_first(each.body, first := set(bound))
            found |= read_first(each.orelse, second := set(bound))
            bound |= first & second if isinstance(each, ast.If) else set()
        else:
            updated = (x.target for x in ast.walk(each) if isinstance(x, ast.AugAssign))
            read = names_in([each], ast.Load) | {x.id for x in updated if isinstance(x, ast.Name)}
            found |= read - bound
            if isinstance(each, ast.Assign):
                bound |= names_in(each.targets, ast.Store)
    return found


def _read_after(statements: Sequence[Any], loop: Any) -> set[str]:
    """The names that may be read after the loop, before they are assigned."""
    for k, each in enumerate(statements):
        if place_of(loop) in map(place_of, (x for x in ast.walk(each) if isinstance(x, ast.stmt))):
            if place_of(each) == place_of(loop):
                return read_first(statements[k + 1 :], set())
            found = read_first(statements[k + 1 :], set())
            if not isinstance(each, ast.For | ast.While | ast.If):
                return found | names_in([each], ast.Load)
            found |= _read_after(each.body, loop) | _read_after(each.orelse, loop)
            again = [each, *each.body] if not isinstance(each, ast.If) else []
            return found | read_first(again, set()) | read_first(again[1:], set())
    return set()


class Body:
    """A function's statements and variables."""

    def __init__(self, code: CodeType, definition: Any) -> None:
        self.code, self.definition = code, definition
        self.variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}

    @cached_property
    def is_open(self) -> bool:
        """Whether its variables can be seen or changed in ways that its statements do not show."""
        declares = any(isinstance(x, ast.Global | ast.Nonlocal) for x in ast.walk(self.definition))
        return declares or self.looks_at_locals

    @property
    def looks_at_locals(self) -> bool:
        return not _LOOKING_AT_LOCALS.isdisjoint(self.code.co_names)

    def read_after(self, loop: Any) -> set[str]:
        return _read_after(self.definition.body, loop) | set(self.code.co_cellvars)

    def following(self, statement: Any) -> list[Any] | None:
        """The rest of the function, if the statement is not inside another."""
        places = list(map(place_of, self.definition.body))
        is_outermost = place_of(statement) in places
        return (
            self.definition.body[places.index(place_of(statement)) + 1 :] if is_outermost else None
        )

    def captured_outside(self, statements: Sequence[Any]) -> set[str]:
        """The variables that closures made elsewhere may read while these run."""
        inside = {place_of(each) for each in walk(statements) if isinstance(each, _SCOPES)}
        scopes = (each for each in walk(self.definition.body) if isinstance(each, _SCOPES))
        outside = [each for each in scopes if place_of(each) not in inside]
        return names_in(outside, ast.Load) & set(self.code.co_cellvars)

    @with_room
    def outlined(
        self, statements: Sequence[Any], parameters: Iterable[str], scope: dict[str, Any]
    ) -> FunctionType:
        """A function of these statements. Each keeps its line, where the one before leaves room."""
        made: Any = ast.parse(f"def {_identifier(self.code.co_name)}({', '.join(parameters)}): 0")
        made.body[0].body = list(statements)
        lines = ast.unparse(ast.fix_missing_locations(copy.deepcopy(made))).split("\n")
        ours = (x for x in ast.walk(ast.parse("\n".join(lines))) if isinstance(x, ast.stmt))
        theirs = (x for x in ast.walk(made) if isinstance(x, ast.stmt))
        added = 0
        for line, wanted in sorted(
            (x.lineno, getattr(y, "lineno", 0)) for x, y in zip(ours, theirs, strict=True)
        ):
            missing = max(wanted - line - added, 0)
            lines[line - 1] = "\n" * missing + lines[line - 1]
            added += missing
        title = f"part of {self.code.co_filename}"
        return defined("\n".join(lines) + "\n", made.body[0].name, scope, title)


def _identifier(name: str) -> str:
    return name if name.isidentifier() else "part"


def statement(text: str, at: Any) -> Any:
    """A new one, on the line of another."""
    (made,) = placed(text, at)
    return made
