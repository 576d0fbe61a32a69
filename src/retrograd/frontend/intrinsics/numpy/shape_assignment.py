"""`a.shape = ...`, which changes the array itself. Here it gives each name of it a new view."""

from collections.abc import Mapping, Sequence

import numpy as np

from retrograd.analysis.aliases import base
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import NdArray, Object, has_sort, ir_values
from retrograd.frontend.python.calls import call
from retrograd.ir import ops
from retrograd.ir.nodes import Region, Value
from retrograd.ir.types import Array, Layout
from retrograd.library.registry import OVERRIDES
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import ComplexSort


def _assign_shape(
    frame: Frame, target: object, args: Sequence[Object], keywords: Mapping[str, Object]
) -> Object | None:
    if target is not setattr or args[1] != Static("shape"):
        return None
    array, _, shape = args
    if not (isinstance(array, NdArray) or has_sort(array, ComplexSort)):
        return None
    names = [name for name, value in frame.variables.items() if value is array]
    others = {v for held in frame.variables.values() if held is not array for v in ir_values(held)}
    if not names or not all(_is_private(frame, v) and v not in others for v in ir_values(array)):
        raise frame.refusal(
            "a shape can be assigned only to a new array that nothing but variables hold",
            "write a = a.reshape(...)",
        )
    frame.variables.update(dict.fromkeys(names, call(frame, Static(np.reshape), [array, shape])))
    return NONE


def _is_private(frame: Frame, array: Value) -> bool:
    """Whether it is contiguous, was made in this very block, and has not been handed on."""
    made, block = base(array).op, frame.b.blocks[-1]
    if not isinstance(array.type, Array) or array.type.layout is not Layout.CONTIGUOUS:
        return False
    for op in Region((), tuple(block.ops), ()).walk():
        handed = op.args[1:] if op.code is ops.STORE else op.args if op.code is ops.CALL else ()
        if array in handed or any(array in region.yields for region in op.regions):
            return False
    return made is not None and made.code is ops.ALLOC and made in block.ops


OVERRIDES.append(_assign_shape)
