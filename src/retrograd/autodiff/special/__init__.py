"""Restates a program, with the same values, so that it has its derivatives at special points too.

`kinks` has all that switch on one of the `quantities` take the same side, and `lengths` gives even
functions of a length their curvature at zero.
"""

from retrograd.analysis.aliases import Aliases
from retrograd.autodiff.origins import Origins
from retrograd.autodiff.special.kinks import align_kinks
from retrograd.autodiff.special.lengths import curve_lengths
from retrograd.ir import ops
from retrograd.ir.nodes import Program


def mend_special_points(program: Program, steps: int) -> Program:
    """For so many derivatives of the entry, and those that the program asks for itself."""
    orders = _orders(program, steps)
    if names := [name for name, order in orders.items() if order > 0]:
        program = align_kinks(Origins(Aliases(program)), names)
    if higher := {name: order for name, order in orders.items() if order > 1}:
        program = curve_lengths(Origins(Aliases(program)), higher)
    return program


def _orders(program: Program, steps: int) -> dict[str, int]:
    """How often each function that runs is differentiated: never, once, twice, or more (3)."""
    orders, pending = dict[str, int](), [(program.entry, steps)]
    while pending:
        name, order = pending.pop()
        if order > orders.get(name, -1):
            orders[name] = order
            for op in program.functions[name].walk():
                if op.code in (ops.CALL, ops.GRADIENT, ops.TANGENT):
                    pending.append((op.attr.name, min(order + (op.code is not ops.CALL), 3)))
    return orders
