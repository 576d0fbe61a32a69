"""Rewrites a function so that all which could meet a differentiated value passes through `hooks`.

a[i] * f(x.y)   ->   mul_(item(a, i), callee(f)(attribute(x, "y")))

Lines, variables and frames stay as they were, so tracebacks and debuggers work. A function that is
defined inside is left alone until it is called, and so can still be compiled.
"""

import __future__

import ast
import copy
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from retrograd.frontend.source.definitions import find_definition, nested_code
from retrograd.language.errors import CompileError

_HOOKS = "\0hooks"  # a constant that stands for the module, so that no namespace gains a name
_SUSPENDS = inspect.CO_GENERATOR
OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
}

# Given a loop and its function: an object with `run` and `trips`, if the loop may get compiled.
LoopSites = Callable[[Any, Any], Any]


def definition_of(function: FunctionType) -> Any:
    """None if its source is not to be had."""
    code = function.__code__
    plain = code.replace(co_flags=code.co_flags & ~_SUSPENDS)
    try:
        return find_definition(
            FunctionType(plain, function.__globals__, closure=function.__closure__)
        )
    except CompileError:
        return None


def rewritten(code: CodeType, definition: Any, hooks: Any, sites: LoopSites | None) -> CodeType:
    """Its free variables are those of `code`, in the same order."""
    rewriter, node = _Rewriter(definition, sites), copy.deepcopy(definition)
    if isinstance(node, ast.Lambda):
        node.body, statement = rewriter.visit(node.body), ast.Expr(node)
    else:
        node.body, node.decorator_list, statement = rewriter.block(node.body), [], node
        node.returns = None
    arguments = node.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    # The class keeps the function's own name from becoming one of its free variables.
    module: Any = ast.parse(f"def outer({', '.join(code.co_freevars)}):\n class _: pass")
    module.body[0].body[0].body = [ast.copy_location(statement, node)]
    compiled = compile(
        ast.fix_missing_locations(module), code.co_filename, "exec", _future(code), True
    )
    found = list(nested_code(compiled))[3]
    found = _linked(
        found, {_HOOKS: hooks, **rewriter.constants}, found.co_qualname, code.co_qualname
    )
    return found.replace(co_name=code.co_name)


def _future(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


def _linked(code: CodeType, constants: dict[str, Any], old: str, new: str) -> CodeType:
    def link(each: Any) -> Any:
        if isinstance(each, CodeType):
            return _linked(each, constants, old, new)
        return constants.get(each, each) if type(each) is str else each

    name = code.co_qualname.replace(old, new, 1)
    return code.replace(co_consts=tuple(map(link, code.co_consts)), co_qualname=name)


def _hook(name: str, at: Any, *args: Any, on: str = _HOOKS) -> Any:
    given = [each if isinstance(each, ast.AST) else ast.Constant(each) for each in args]
    target = ast.Attribute(ast.Constant(on), name, ast.Load())
    # A method call takes the line on which its attribute ends.
    target.lineno = target.end_lineno = at.lineno
    target.col_offset = target.end_col_offset = at.col_offset
    return ast.copy_location(ast.Call(target, given, []), at)  # type: ignore[arg-type]


def _depth(target: Any) -> int:
    """How deeply an assignment unpacks."""
    is_nest = isinstance(target, ast.Tuple | ast.List)
    return 1 + max(map(_depth, target.elts), default=0) if is_nest else 0


class _Rewriter(ast.NodeTransformer):
    def __init__(self, definition: Any, sites: LoopSites | None) -> None:
        self.constants: dict[str, Any] = {}
        self._definition, self._sites = definition, sites

    def block(self, statements: list[Any]) -> list[Any]:
        holder: Any = self.generic_visit(ast.Module(statements, []))
        return list(holder.body)

    def _later(self, node: Any) -> Any:
        node.args.defaults = list(map(self.visit, node.args.defaults))
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _later

    def visit_ClassDef(self, node: Any) -> Any:
        return node

    def visit_match_case(self, node: Any) -> Any:
        node.guard, node.body = node.guard and self.visit(node.guard), self.block(node.body)
        return node

    def visit_AnnAssign(self, node: Any) -> Any:
        node.target, node.value = self.visit(node.target), node.value and self.visit(node.value)
        return node

    def visit_Call(self, node: Any) -> Any:
        self.generic_visit(node)
        node.func = _hook("callee", node, node.func)
        return node

    def visit_BinOp(self, node: Any) -> Any:
        self.generic_visit(node)
        return _hook(f"{OPERATORS[type(node.op)]}_", node, node.left, node.right)

    def visit_UnaryOp(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub) and not isinstance(node.operand, ast.Constant):
            return _hook("negative", node, node.operand)
        node.operand = self._lifted(node.operand)
        return node

    def visit_Compare(self, node: Any) -> Any:
        self.generic_visit(node)
        node.left, *node.comparators = map(self._lifted, (node.left, *node.comparators))
        return node

    def visit_FormattedValue(self, node: Any) -> Any:
        self.generic_visit(node)
        node.value = self._lifted(node.value)
        return node

    def _tested(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = self._lifted(node.test)
        return node

    visit_If = visit_IfExp = visit_While = _tested

    def _lifted(self, node: Any) -> Any:
        return node if isinstance(node, ast.Constant | ast.Compare) else _hook("lift", node, node)

    def visit_Attribute(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _hook("attribute", node, node.value, node.attr)
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("Attributes", node, node.value)
        return node

    def visit_Subscript(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _hook("item", node, node.value, self._key(node.slice))
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("items", node, node.value)
        return node

    def _key(self, node: Any) -> Any:
        if isinstance(node, ast.Slice):
            return _hook("Slice", node, node.lower, node.upper, node.step)
        if isinstance(node, ast.Tuple):
            node.elts = list(map(self._key, node.elts))
        return node

    def visit_AugAssign(self, node: Any) -> Any:
        target, name, value = node.target, OPERATORS[type(node.op)], self.visit(node.value)
        if isinstance(target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            return ast.copy_location(
                ast.Assign([target], _hook(f"i{name}_", node, old, value)), node
            )
        if isinstance(target, ast.Attribute):
            place = _hook("attribute_of", node, self.visit(target.value), target.attr)
        else:
            key = self._key(self.visit(target.slice))
            place = _hook("item_of", node, self.visit(target.value), key)
        return ast.copy_location(ast.Expr(_hook("update", node, place, name, value)), node)

    def visit_Assign(self, node: Any) -> Any:
        depth = max(map(_depth, node.targets))
        is_swap = depth == 1 and isinstance(node.value, ast.Tuple)
        self.generic_visit(node)
        if depth and not is_swap:
            node.value = _hook("unpacked", node, node.value, depth)
        return node

    def visit_Starred(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _hook("iterable", node, node.value, 0)
        return node

    def visit_YieldFrom(self, node: Any) -> Any:
        node.value = _hook("iterable", node, self.visit(node.value), 0)
        return node

    def visit_comprehension(self, node: Any) -> Any:
        self.generic_visit(node)
        node.iter = _hook("iterable", node.iter, node.iter, _depth(node.target))
        return node

    def visit_For(self, node: Any) -> Any:
        """A loop that may get hot is stopped by its site, which then runs the trips that remain.

        for i in r: ...   ->   for i in (trips := site.trips(r)): ...
                               if trips.is_due and trips.finish(): ... = trips.left
        """
        site = self._sites(copy.deepcopy(node), self._definition) if self._sites else None
        depth = _depth(node.target)
        self.generic_visit(node)
        if site is None:
            node.iter = _hook("iterable", node.iter, node.iter, depth)
            return node
        self.constants[key := f"\0site {len(self.constants)}"] = site
        trips = f"_trips_{node.lineno}"
        assigned = "".join(
            f"\n  if {name!r} in {trips}.left: {name} = {trips}.left[{name!r}]"
            for name in site.assigned
        )
        text = f"{trips} = 0\nwhile True:\n pass\n if not {trips}.is_due: break"
        text += f"\n if {trips}.finish():{assigned}\n  break"
        start, again = made = ast.parse(text).body
        for each in (part for statement in made for part in ast.walk(statement)):
            ast.copy_location(each, node.iter)
        start.value = _hook("trips", node.iter, node.iter, depth, on=key)  # type: ignore[attr-defined]
        node.iter = ast.copy_location(ast.Name(trips, ast.Load()), node.iter)
        body: Any = again.body  # type: ignore[attr-defined]
        body[0] = node
        return made
