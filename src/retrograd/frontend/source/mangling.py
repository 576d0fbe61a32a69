"""Spells the private names within classes as CPython does: `__x` in `class C` is `_C__x`."""

import ast
from typing import Any

_NAME_FIELDS: dict[type, str] = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.FunctionDef: "name",
}


def mangle(tree: ast.AST) -> None:
    pending: list[tuple[Any, str]] = [(tree, "")]
    while pending:
        node, owner = pending.pop()
        if field := _NAME_FIELDS.get(type(node)):
            setattr(node, field, _mangled(getattr(node, field), owner))
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [_mangled(name, owner) for name in node.names]
        elif isinstance(node, ast.alias) and node.asname:
            node.asname = _mangled(node.asname, owner)
        elif isinstance(node, ast.ClassDef):
            pending += ((each, node.name.lstrip("_")) for each in node.body)
            continue
        pending += ((child, owner) for child in ast.iter_child_nodes(node))


def _mangled(name: str, owner: str) -> str:
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{owner}{name}" if owner and is_private else name
