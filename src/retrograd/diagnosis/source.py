"""What the user's text says about a line."""

import ast
import linecache
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from retrograd.language.position import NOWHERE, Position
from retrograd.language.transforms import undifferentiated

_OWN_FOLDER = Path(__file__).parent.parent
_LOOPS = ast.For, ast.While
_TESTING_CALLS = {"isclose", "allclose", "array_equal", "any", "all", "nonzero", "flatnonzero"}


@lru_cache(256)
def is_own(file: str) -> bool:
    """Whether it is retrograd's, and not the user's."""
    return file == NOWHERE.file or Path(file).is_relative_to(_OWN_FOLDER)


def users_lines(*positions: Position) -> list[Position]:
    """The positions and their callers that are the user's, innermost first."""
    return [link for at in positions for link in at.chain() if not is_own(link.file)]


def users_line(at: Position) -> Position:
    return next(iter(users_lines(at)), NOWHERE)


def definition_of(function: Any) -> Position:
    """The line of its `def`."""
    while isinstance(function := undifferentiated(function), partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return NOWHERE
    lines = (
        node.lineno
        for node in ast.walk(_tree(code.co_filename))
        if isinstance(node, ast.FunctionDef)
        and any(each.lineno == code.co_firstlineno for each in node.decorator_list)
    )
    return Position(code.co_filename, next(lines, code.co_firstlineno))


def function_around(at: Position) -> tuple[str, range]:
    """The name and the lines of the innermost function that holds this one."""
    for node in reversed(_around(at)):
        if isinstance(node, ast.FunctionDef):
            return node.name, _span(node)
    return "<lambda>", range(at.line, at.line + 1)


def is_definition(at: Position) -> bool:
    return at.text.startswith(("def ", "@"))


def loops_around(at: Position) -> list[ast.For | ast.While]:
    """The loops around a line in its own function, outermost first.

    A loop's header counts as inside it.
    """
    loops: list[ast.For | ast.While] = []
    for node in _around(at):
        if isinstance(node, _LOOPS):
            loops.append(node)
        elif isinstance(node, ast.FunctionDef):
            loops = []
    return loops


def counters(trips: Iterable[tuple[Position, int]]) -> list[str]:
    """The trips of nested loops in the user's terms, such as `i = 3`, outermost first.

    Loops that the user did not write are over the elements of an array.
    """
    found, element, known = [], [], dict[int, dict[str, int]]()
    for at, trip in trips:
        loops = loops_around(at)
        if not loops or loops[-1].lineno != at.line:
            element.append(trip)
            continue
        outer = {name: n for loop in loops for name, n in known.get(loop.lineno, {}).items()}
        own = known[at.line] = _variable(loops[-1], trip, outer)
        found += [f"{name} = {value}" for name, value in own.items()]
        found += [f"trip {trip} (from 0) of the loop on line {at.line}"] * (not own)
        element = []
    return found + [f"element {element}"] * bool(element)


def _variable(loop: ast.For | ast.While, trip: int, known: Mapping[str, int]) -> dict[str, int]:
    match loop:
        case ast.For(ast.Name(name), ast.Call(called, args)) if name_of(called).endswith("range"):
            start = _value(args[0], known) if args[1:] else 0
            step = _value(args[2], known) if args[2:] else 1
            if start is not None and step is not None:
                return {name: start + step * trip}
        case ast.For(ast.Tuple([ast.Name(name), _]), ast.Call(ast.Name("enumerate"), [_], [])):
            return {name: trip}
    return {}


def purpose_of_test(at: Position) -> str:
    """What a comparison there is for: "while", "break" or "choice". Nothing if it only guards
    against an error, or if the user wrote none, so that it is a library's."""
    statements = [node for node in _around(at) if isinstance(node, ast.stmt)]
    match statements[-1] if statements else None:
        case ast.While():
            return "while"
        case ast.Assert() | ast.If(body=[*_, ast.Raise()]) | None:
            return ""
        case ast.If(body=[*_, ast.Break() | ast.Return()]) if loops_around(at):
            return "break"
        case ast.If():
            return "choice"
        case ast.For(iter=part) | part:
            return "choice" if any(map(_is_test, ast.walk(part))) else ""


def _is_test(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return name_of(node.func) in _TESTING_CALLS
    return isinstance(node, ast.Compare | ast.IfExp | ast.BoolOp)


def name_of(called: ast.expr) -> str:
    """The last word of `np.linalg.norm`."""
    return str(getattr(called, "id", None) or getattr(called, "attr", ""))


def _value(node: ast.expr, known: Mapping[str, int]) -> int | None:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
        case ast.Name(name):
            return known.get(name)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            if (x := _value(left, known)) is not None and (y := _value(right, known)) is not None:
                return x + y if isinstance(sign, ast.Add) else x - y
    return None


def _span(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


def _around(at: Position) -> list[ast.AST]:
    """The statements that hold the line, outermost first."""
    found: list[ast.AST] = [_tree(at.file)]
    for node in found:
        found += [each for each in _statements_in(node) if at.line in _span(each)][:1]
    return found[1:]


def _statements_in(node: ast.AST) -> Iterable[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body


def _tree(file: str) -> ast.AST:
    return _parsed("".join(linecache.getlines(file)))


@lru_cache(16)
def _parsed(text: str) -> ast.AST:
    try:
        return ast.parse(text)
    except SyntaxError:  # the file has been edited since
        return ast.Module([], [])
