"""Screens out the scalar expressions on which compiled code may fairly differ from CPython."""

import ast
import re

import numpy as np

from fuzzing.oracles import close, flat, strictly
from fuzzing.samples import Unfit

_INEXACT = re.compile(r"sin|cos|tan|exp|log|cbrt|erf|gamma|pow|hypot")
_CANCELLING = re.compile(r"Add|Sub|Div|Mod|mod|remainder")
_DIFFERENTIATED = re.compile(r"\b[xy]\b")
_NUDGES = {"x": 2**-10, "y": 2**-12}


def judgeable(text, calls, single, smooth):
    """The calls, each a namespace, for which CPython gives a value. None of them is in doubt."""
    code = compile(
        ast.fix_missing_locations(_Watcher().visit(ast.parse(text, "", "eval"))), "", "eval"
    )
    ulps = 1e-6 if single else 1e-14
    shakes = [(ulps, 0), (-ulps, 0)] + [(0, 1e-10), (0, -1e-10)] * smooth
    left = []
    for names in calls:
        here, nearby = [], []
        if (value := _value(code, names, single, 0, 0, here)) is None:
            continue
        _value(
            code, names | {k: names[k] + step for k, step in _NUDGES.items()}, single, 0, 0, nearby
        )
        steady = {k for k, (a, b) in enumerate(zip(here, nearby, strict=False)) if a == b}
        for shake in shakes:
            shaken = _value(code, names, single, *shake, [], steady)
            if shaken is None or not close(flat(shaken), flat(value), 1e-4 if single else 5e-9):
                raise Unfit
        left.append(names)
    return left


class _Watcher(ast.NodeTransformer):
    """Passes each intermediate result through `watch`."""

    def visit(self, node):
        if not isinstance(node, ast.Call | ast.BinOp):
            return self.generic_visit(node)
        is_power = isinstance(getattr(node, "op", None), ast.Pow)
        inexact = is_power or (
            isinstance(node, ast.Call) and _INEXACT.search(ast.unparse(node.func))
        )
        name = type(node.op).__name__ if isinstance(node, ast.BinOp) else ""
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else name
        flags = inexact, _DIFFERENTIATED.search(ast.unparse(node)), _CANCELLING.search(name)
        operands = [self.generic_visit(node), *(ast.Constant(bool(flag)) for flag in flags)]
        return ast.Call(ast.Name("watch", ast.Load()), operands, [])


def _value(code, names, single, error, shift, seen, steady=()):
    """With a relative `error` in inexact functions, and a `shift` in what can cancel.

    The shift finds an infinite slope over `x - y`, which differences cannot judge. It spares what
    is `steady` at arguments nearby, as `x - x` is. Those are places among the values `seen`.
    """

    def watch(value, inexact, differentiated, cancels):
        too_narrow = np.float16 if single else np.float16 | np.float32
        too_long = isinstance(value, int) and not -(2**63) <= value < 2**63
        if too_long or isinstance(value, complex | too_narrow):
            raise Unfit
        if not isinstance(value, float | np.floating):
            return value
        if shift and (abs(value) > 1e5 or (not differentiated and 0 < abs(value) < 1e-3)):
            raise Unfit  # differences cannot follow such scales
        cancels = cancels and len(seen) not in steady
        seen.append(value)
        value = value * (1 + error) if inexact and error else value
        return value + shift if differentiated and cancels and shift else value

    try:
        with strictly():
            return eval(code, names | {"watch": watch})
    except (ArithmeticError, TypeError, ValueError, Warning):
        return None
