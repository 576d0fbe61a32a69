"""Takes an arithmetic expression apart, into the operands and the steps of a formula.

v - dt * f(x)   ->   operands: v, dt, f(x);   steps: ("mul", (1, 2)), ("sub", (0, 3))
"""

import ast
from typing import Any

_ELEMENTARY = frozenset({"sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "sinh", "cosh"})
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


def _elementary(node: Any) -> str:
    """The name of the function, in a call such as `math.sin(x)`."""
    if not isinstance(node, ast.Call) or node.keywords or len(node.args) != 1:
        return ""
    owner, _, name = ast.unparse(node.func).rpartition(".")
    is_known = name in _ELEMENTARY and owner in ("", "math", "np", "numpy")
    return name if is_known and not isinstance(node.args[0], ast.Starred) else ""


def is_arithmetic(node: Any) -> bool:
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
    return (
        isinstance(node, ast.BinOp)
        or bool(_elementary(node))
        or (is_negation and not isinstance(node.operand, ast.Constant))
    )


def _may_act(node: Any) -> bool:
    """Whether evaluating it may change what an earlier operator would have read."""
    acting = ast.Call, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await
    return any(isinstance(each, acting) and not _elementary(each) for each in ast.walk(node))


def steps_of(root: Any) -> tuple[list[Any], list[tuple[Any, ...]]]:
    """The operands of an expression and its operators, which can wait for the last operand."""
    operands, steps, names = list[Any](), list[Any](), dict[str, int]()
    may_merge = not _may_act(root)

    def add(node: Any, is_whole: bool = False) -> int:
        """Add a node, and give its position among the operands or, inverted, among the steps."""
        if is_whole or not is_arithmetic(node):
            is_name = may_merge and isinstance(node, ast.Name)
            if is_name and names.setdefault(node.id, len(operands)) < len(operands):
                return names[node.id]
            operands.append(node)
            return len(operands) - 1
        if name := _elementary(node):
            steps.append((name, (add(node.func), add(node.args[0]))))
        elif isinstance(node, ast.UnaryOp):
            steps.append(("neg", (add(node.operand),)))
        else:
            is_late = not may_merge and _may_act(node.right)
            steps.append((OPERATORS[type(node.op)], (add(node.left, is_late), add(node.right))))
        return ~(len(steps) - 1)

    add(root)
    count = len(operands)
    return operands, [(name, tuple(k if k >= 0 else count + ~k for k in at)) for name, at in steps]
