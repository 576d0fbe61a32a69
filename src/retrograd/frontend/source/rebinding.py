"""Rewrites changes to a new list or dict as assignments to its name.

Note [Rebinding]. Shapes, axes and options are often built by changing a list or a dict, and must
stay known when compiling. Until such a container may have a second name, a changed copy can take
its place. `intrinsics/python/rebinding.py` decides whether one does, by the contents.

    axes.pop(0)    ->    (both := changed("pop", (0,), {}, axes), axes := both[1], both[0])[2]

A container is new if its syntax makes one, or if it is a function's `**kwargs`.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from retrograd.library.python.rebinding import changed

_CHANGING = "append", "extend", "insert", "pop", "remove", "reverse", "setdefault", "update"
_READING = "copy", "count", "get", "index"
_VIEWS = "items", "keys", "values"
_READERS = "bool", "dict", "len", "list", "print", "set", "sorted", "str", "tuple"
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_FUNCTIONS = ast.FunctionDef, ast.Lambda
_LOOPS = ast.For, ast.While


class Change(NamedTuple):
    use: ast.Name
    method: str  # or "assign" or "delete", for a subscript
    args: list[ast.expr]


def changes_to_rebind(function: ast.FunctionDef) -> set[ast.AST]:
    inside = _inside(function.body)
    found = {node for node in inside if _change(node)}
    if not found:
        return found
    nested = _inside([node for node in inside if isinstance(node, _FUNCTIONS + _COMPREHENSIONS)])
    shared = {
        n for each in inside if isinstance(each, ast.Global | ast.Nonlocal) for n in each.names
    }
    late = _inside([node for node in inside if isinstance(node, (*_FUNCTIONS, ast.GeneratorExp))])
    shared |= {node.id for node in late if isinstance(node, ast.Name)}
    chosen = set[ast.AST]()
    if function.args.kwarg:
        chosen.update(_while_unshared(function.args.kwarg.arg, function.body, in_loops=True))
    for block in (function.body, *_blocks(set(inside) - set(nested))):
        for position, statement in enumerate(block):
            match statement:
                case ast.Assign([ast.Name(name)], value) if name not in shared and _is_new(value):
                    changes = [*_while_unshared(name, block[position + 1 :], in_loops=False)]
                    if _makes_list(value) or any(map(_removes, changes)):
                        chosen.update(changes)
    return chosen.difference(nested)


def rebound(node: ast.AST) -> ast.AST:
    """A change, rewritten."""
    change, named = _change(node), getattr(node, "keywords", [])
    assert change
    keys = [ast.Constant(each.arg) if each.arg else None for each in named]
    given = ast.Tuple(change.args, ast.Load()), ast.Dict([*keys], [each.value for each in named])
    both = ast.Call(_known(changed), [_known(change.method), *given, change.use], [])
    steps: list[ast.expr] = [
        ast.NamedExpr(ast.Name("<both>", ast.Store()), both),
        ast.NamedExpr(ast.Name(change.use.id, ast.Store()), _part(1)),
        _part(0),
    ]
    result = ast.Subscript(ast.Tuple(steps, ast.Load()), _known(2), ast.Load())
    return ast.copy_location(result if isinstance(node, ast.expr) else ast.Expr(result), node)


def _while_unshared(name: str, block: Sequence[ast.stmt], in_loops: bool) -> Iterator[ast.AST]:
    """The changes before the first statement that may give the container another name."""
    for statement in block:
        inside = _inside([statement])
        uses = {node for node in inside if isinstance(node, ast.Name) and node.id == name}
        changes = {c.use: node for node in inside if (c := _change(node)) and c.use in uses}
        parents = {child: node for node in inside for child in ast.iter_child_nodes(node)}
        is_looped = not in_loops and any(isinstance(node, _LOOPS) for node in inside)
        readers = [_reader(use, parents) for use in uses - {*changes}]
        holding = _inside([each for each in readers if isinstance(each, ast.expr)])
        if None in readers or (changes and is_looped) or not changes.keys().isdisjoint(holding):
            return
        yield from changes.values()


def _change(node: ast.AST) -> Change | None:
    match node:
        case ast.Call(ast.Attribute(ast.Name() as use, method), args) if method in _CHANGING:
            return Change(use, method, args)
        case ast.Assign([ast.Subscript(ast.Name() as use, key)], value):
            return Change(use, "assign", [value, key])
        case ast.Delete([ast.Subscript(ast.Name() as use, key)]):
            return Change(use, "delete", [key])
    return None


def _removes(node: ast.AST) -> bool:
    """Otherwise the keys of a dict stay known even if it is changed in place."""
    return getattr(_change(node), "method", None) in ("pop", "delete")


def _reader(use: ast.expr, parents: Mapping[ast.AST, ast.AST]) -> ast.AST | None:
    """The node that reads the container, if it keeps neither that nor a view of it."""
    match parent := parents[use]:
        case ast.Attribute(_, method):
            is_called = getattr(called := parents[parent], "func", None) is parent
            if is_called and method in _VIEWS:
                return _reader(cast(ast.Call, called), parents)
            return called if is_called and method in _READING else None
        case ast.Call(ast.Name(function)):
            return parent if function in _READERS else None
        case ast.Subscript(value, _, ast.Load()) | ast.keyword(None, value) | ast.IfExp(value):
            return parent if value is use else None
        case ast.For(_, value) | ast.comprehension(_, value):
            return parent if value is use else None
        case ast.Dict(keys, values):
            return parent if use in values and keys[values.index(use)] is None else None
    readers = ast.Compare, ast.If, ast.Assert, ast.UnaryOp, ast.FormattedValue
    return parent if isinstance(parent, readers) else None


def _makes_list(value: ast.expr) -> bool:
    match value:
        case ast.List() | ast.ListComp() | ast.Call(ast.Name("list")):
            return True
        case ast.BinOp(left, ast.Add() | ast.Mult(), right):
            return _makes_list(left) or _makes_list(right)
    return False


def _is_new(value: ast.expr) -> bool:
    match value:
        case ast.Dict() | ast.DictComp() | ast.Call(ast.Name("dict") | ast.Attribute(_, "copy")):
            return True
    return _makes_list(value)


def _inside(roots: Sequence[ast.AST]) -> list[ast.AST]:
    return [node for root in roots for node in ast.walk(root)]


def _blocks(nodes: set[ast.AST]) -> Iterator[list[ast.stmt]]:
    for node in nodes:
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            yield from (getattr(node, field, []) for field in ("body", "orelse", "finalbody"))


def _part(position: int) -> ast.expr:
    return ast.Subscript(ast.Name("<both>", ast.Load()), _known(position), ast.Load())


def _known(value: Any) -> ast.expr:
    return ast.Constant(value)
