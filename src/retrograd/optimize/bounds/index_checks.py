"""The checks and wraps in a loop nest, each with the regions around it."""

from collections.abc import Iterator
from typing import NamedTuple

from retrograd.analysis.integers.nests import Path
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.types import Scalar
from retrograd.optimize.bounds.wraps import wraps_of

U64 = Scalar("u", 64)


class IndexCheck(NamedTuple):
    """A `check_index`, or one `wrap` as one access uses it."""

    op: Op
    user: Op  # the access, or the check itself


def checks_in(op: Op, path: Path = ()) -> Iterator[tuple[IndexCheck, Path]]:
    if op.code is ops.CHECK_INDEX:
        yield IndexCheck(op, op), path
    for wrap in wraps_of(op):
        yield IndexCheck(wrap, op), path
    for region in op.regions:
        inside = (*path, (op, region))
        for inner in region.ops:
            yield from checks_in(inner, inside)
