"""Restates a program, with the same values, so that it has its derivatives at special points too.

`kinks` has all that switch on one of the `quantities` take the same one of its `sides`, with the
help of `branches` and `thresholds`. `lengths` gives even functions of a length their curvature at
zero, and `polar` gives polar coordinates their slope at the origin. `closures` tells the library
which points lie on the edge of a mask. Most of these keep `companions` beside the elements of
arrays.
"""

from collections.abc import Sequence
from dataclasses import replace

from retrograd.analysis.aliases import Aliases
from retrograd.autodiff.origins import Origins
from retrograd.autodiff.special.closures import close_masks
from retrograd.autodiff.special.kinks import align_kinks
from retrograd.autodiff.special.lengths import Unscaler, curve_lengths
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter

HIGHEST_ORDER = 12  # only a recursion, which is refused later, goes beyond


def mend_special_points(program: Program, steps: int) -> Program:
    """Mend the program for so many derivatives of the entry, and those that the program asks for
    itself.
    """
    orders = _orders(program, steps)
    for name, body in program.functions.items():
        if ops.ORDER in body.codes:
            told = _Teller(orders.get(name, ops.UNKNOWN_ORDER)).function(body)
            program = replace(program, functions={**program.functions, name: told})
    if any(ops.CLOSURE in body.codes for body in program.functions.values()):
        program = close_masks(Origins(Aliases(program)))
    if names := [name for name, order in orders.items() if order > 0]:
        program = align_kinks(Origins(Aliases(program)), names)
    if higher := {name: order for name, order in orders.items() if order > 1}:
        program = program.map(Unscaler().function)
        program = curve_lengths(Origins(Aliases(program)), higher)
    return program


def _orders(program: Program, steps: int) -> dict[str, int]:
    """How often each function that runs is differentiated."""
    orders, pending = dict[str, int](), [(program.entry, steps)]
    while pending:
        name, order = pending.pop()
        if order > orders.get(name, -1):
            orders[name] = order
            for op in program.functions[name].walk():
                if op.code in (ops.CALL, ops.GRADIENT, ops.TANGENT):
                    pending.append(
                        (op.attr.name, min(order + (op.code is not ops.CALL), HIGHEST_ORDER))
                    )
    return orders


class _Teller(Rewriter):
    def __init__(self, order: int) -> None:
        super().__init__()
        self.order = order

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [const(self.order)] if op.code is ops.ORDER else self.copy(op)
