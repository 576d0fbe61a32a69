"""Rewrites changes to a function's own `**kwargs` as assignments to that name.

kwargs.pop("tol", 0.1)   ->   (both := pop(kwargs, "tol", 0.1), kwargs := both[1], both[0])[2]

That is exact if the dict gets no second name, which is so when every use only reads it.
"""

import ast
from typing import Any

from retrograd.library.python import keywords

_CHANGING = "pop", "setdefault", "update"
_READING = "copy", "get", "items", "keys", "values"
_READERS = "bool", "dict", "len", "list", "print", "set", "sorted", "str", "tuple"
_SCOPES = ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


def can_rebind_keywords(function: ast.AST) -> bool:
    """Whether it is a function that changes its `**kwargs`, and only in ways that are rewritten."""
    if not (isinstance(function, ast.FunctionDef) and function.args.kwarg):
        return False
    name = function.args.kwarg.arg
    inside = [node for statement in function.body for node in ast.walk(statement)]
    parents = {child: node for node in inside for child in ast.iter_child_nodes(node)}
    nested = {node for scope in inside if isinstance(scope, _SCOPES) for node in ast.walk(scope)}
    changes = {found[0] for node in inside if (found := _change(node, name)) and node not in nested}
    uses = {node for node in inside if isinstance(node, ast.Name) and node.id == name}
    return bool(changes) and all(_only_reads(parents[use], use) for use in uses - changes)


def rebind_keywords(function: ast.FunctionDef) -> None:
    assert function.args.kwarg
    rebinder = _Rebinder(function.args.kwarg.arg)
    function.body = [rebinder.visit(statement) for statement in function.body]


def _change(node: ast.AST, name: str) -> tuple[ast.Name, Any, list[ast.expr]] | None:
    """Where a change names the dict, the function that stands for it, and its arguments."""
    match node:
        case ast.Call(ast.Attribute(ast.Name(own) as use, method), args) if method in _CHANGING:
            found = use, getattr(keywords, method), args
        case ast.Assign([ast.Subscript(ast.Name(own) as use, key)], value):
            found = use, keywords.assign, [value, key]
        case ast.Delete([ast.Subscript(ast.Name(own) as use, key)]):
            found = use, keywords.pop, [key]
        case _:
            return None
    return found if own == name else None


def _only_reads(parent: ast.AST, use: ast.Name) -> bool:
    match parent:
        case ast.Attribute(_, method):
            return method in _READING
        case ast.Call(ast.Name(function)):
            return function in _READERS
        case ast.Subscript(value, _, ast.Load()) | ast.keyword(None, value) | ast.IfExp(value):
            return value is use
        case ast.Dict(keys, values):
            return use in values and keys[values.index(use)] is None
    readers = ast.Compare, ast.If, ast.Assert, ast.UnaryOp, ast.For, ast.comprehension
    return isinstance(parent, (*readers, ast.FormattedValue))


class _Rebinder(ast.NodeTransformer):
    def __init__(self, name: str) -> None:
        self.name = name

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not (found := _change(node := super().generic_visit(node), self.name)):
            return node
        use, change, args = found
        named = getattr(node, "keywords", [])
        keys = [ast.Constant(each.arg) if each.arg else None for each in named]
        given = ast.Tuple(args, ast.Load()), ast.Dict([*keys], [each.value for each in named])
        both = ast.Call(_known(keywords.changed), [_known(change), *given, use], [])
        steps: list[ast.expr] = [
            ast.NamedExpr(ast.Name("<both>", ast.Store()), both),
            ast.NamedExpr(ast.Name(self.name, ast.Store()), _part(1)),
            _part(0),
        ]
        result = ast.Subscript(ast.Tuple(steps, ast.Load()), _known(2), ast.Load())
        return ast.copy_location(result if isinstance(node, ast.expr) else ast.Expr(result), node)


def _part(position: int) -> ast.expr:
    return ast.Subscript(ast.Name("<both>", ast.Load()), _known(position), ast.Load())


def _known(value: Any) -> ast.expr:
    return ast.Constant(value)
