"""NumPy's functions whose results have no derivative: shapes, indices, tests, text and files."""

from functools import partial
from typing import Any

import numpy as np

from retrograd.interpreted import readback
from retrograd.interpreted.registry import method, rule
from retrograd.interpreted.rules.results import named, on_values

_FLAT = """shape ndim size any all argmax argmin argsort argpartition argwhere nonzero flatnonzero
    count_nonzero nanargmax nanargmin lexsort searchsorted digitize isclose allclose array_equal
    array_equiv isin iscomplexobj isrealobj iscomplex isreal isposinf isneginf result_type can_cast
    common_type min_scalar_type round around fix zeros_like ones_like empty_like may_share_memory
    shares_memory array2string array_str array_repr triu_indices_from tril_indices_from
    diag_indices_from format_float_positional format_float_scientific finfo int64 int32 intp bool"""
for _function in (*named(_FLAT), np.linalg.matrix_rank):
    rule(_function)(partial(on_values, _function))
for _name in "any all argmax argmin argsort argpartition nonzero searchsorted round".split():  # noqa: SIM905
    method(_name)(partial(on_values, getattr(np, _name)))


rule(np.broadcast)(partial(on_values, lambda *arrays: _Shape(np.broadcast(*arrays))))


class _Shape:
    """`np.broadcast`, without the elements."""

    def __init__(self, like: Any) -> None:
        self.shape, self.size, self.ndim, self.nd = like.shape, like.size, like.ndim, like.nd


def _saving(function: Any, file: Any, /, *args: Any, **keywords: Any) -> Any:
    return readback.saving(function, (args, keywords), file, *args, **keywords)


for _function in named("save savez savez_compressed savetxt"):
    rule(_function)(partial(_saving, _function))
