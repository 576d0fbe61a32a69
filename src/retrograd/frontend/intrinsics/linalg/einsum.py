"""`np.einsum`. Operands are contracted in pairs where that saves a loop. A pair is a matrix
product if it can be, and otherwise the sum of a product of views, which fuses into one loop nest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations

import numpy as np

from retrograd.frontend.arrays.lazy import as_array
from retrograd.frontend.arrays.loop_nests import shape_of
from retrograd.frontend.core.conversions import constant_truth
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Object, literal, tuple_of
from retrograd.frontend.python.calls import call
from retrograd.ir import ops
from retrograd.library.linalg import contractions
from retrograd.library.registry import emits
from retrograd.trees.kinds import Static

_NO = literal(False)
_BROADCAST = "".join(map(chr, range(0x100, 0x140)))  # labels for the 64 axes that `...` may hold


@dataclass(frozen=True, slots=True)
class _Term:
    labels: str  # one for each axis
    array: Object


@emits(np.einsum)
def einsum(
    frame: Frame, subscripts: Object, /, *operands: Object, optimize: Object = _NO
) -> Object:
    if not (isinstance(subscripts, Static) and isinstance(subscripts.object, str)):
        raise frame.refusal(
            "`np.einsum` needs its subscripts as a string", 'write them as "ij,j->i"'
        )
    arrays = [as_array(frame, each) for each in operands]
    ranks = [len(shape_of(frame.b, each)) for each in arrays]
    try:
        np.einsum(subscripts.object, *(np.zeros((1,) * rank) for rank in ranks))
    except ValueError as error:
        frame.fail(ValueError, str(error))
    inputs, output = _labels(subscripts.object, ranks)
    dtype = Static(np.result_type(*(each.element.dtype for each in arrays)))
    terms = [_distinct(frame, _Term(*pair)) for pair in zip(inputs, arrays, strict=True)]
    if len(terms) == 1 and len(terms[0].labels) == len(output) > 0:
        return _aligned(frame, terms[0], output)  # a view, as in NumPy
    pairwise = constant_truth(frame, optimize, "optimize")
    while len(terms) > 2:
        first, second = min(combinations(terms, 2), key=partial(_order_of_work, terms, output))
        rest = [term for term in terms if term is not first and term is not second]
        kept = _kept(first, second, output + "".join(term.labels for term in rest))
        loops = len({k for term in terms for k in term.labels})
        if not pairwise and _order_of_work(terms, output, (first, second))[0] >= loops:
            break
        terms = [_Term(kept, _contracted(frame, [first, second], kept, dtype)), *rest]
    return _contracted(frame, terms, output, dtype)


def _kept(first: _Term, second: _Term, wanted: str) -> str:
    return "".join(dict.fromkeys(k for k in first.labels + second.labels if k in wanted))


def _order_of_work(
    terms: Sequence[_Term], output: str, pair: tuple[_Term, _Term]
) -> tuple[int, int]:
    """The loops that contracting a pair takes, and then its rank. One that sums nothing takes no
    loop away from the rest."""
    first, second = pair
    others = "".join(term.labels for term in terms if term is not first and term is not second)
    kept = _kept(first, second, output + others)
    own, left = set(first.labels + second.labels), set(kept + others)
    sums_nothing = own <= set(kept)
    return (len(left) if sums_nothing else len(own)), len(kept)


def _labels(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """Those of each operand's axes and of the result's, for subscripts that NumPy accepts."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    written = left.split(",")
    spans = [rank - len(each.replace("...", "")) for each, rank in zip(written, ranks, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(k for k in left if k.isalpha() and left.count(k) == 1))

    def spelled(labels: str, span: int) -> str:
        return labels.replace("...", _BROADCAST[:span][::-1])

    return list(map(spelled, written, spans)), spelled(output, max(spans))


def _distinct(frame: Frame, term: _Term) -> _Term:
    """The same with no label twice: its diagonals."""
    for first, label in enumerate(term.labels):
        if (second := term.labels.find(label, first + 1)) >= 0:
            axes = literal(first), literal(second)
            array = call(frame, Static(contractions.square_diagonal), [term.array, *axes])
            return _distinct(frame, _Term(term.labels.replace(label, "", 2) + label, array))
    return term


def _aligned(frame: Frame, term: _Term, order: str) -> Object:
    """A view with an axis for each label of `order`."""
    axes = _integers([term.labels.index(k) for k in order if k in term.labels])
    missing = _integers([axis for axis, k in enumerate(order) if k not in term.labels])
    moved = call(frame, Static(np.transpose), [term.array, axes])
    return call(frame, Static(np.expand_dims), [moved, missing])


def _contracted(frame: Frame, terms: Sequence[_Term], output: str, dtype: Static) -> Object:
    summed = "".join(dict.fromkeys(k for term in terms for k in term.labels if k not in output))
    if len(terms) == 2 and (product := _as_matrices(frame, terms, output, dtype)) is not None:
        return product
    # The result's last axis is the inner loop if every operand is read along its rows there.
    along_rows = output and not any(output[-1] in term.labels[:-1] for term in terms)
    order = output[:-1] + summed + output[-1] if along_rows else output + summed
    factors = [call(frame, Static(np.asarray), [_aligned(frame, t, order), dtype]) for t in terms]
    product = reduce(lambda x, y: call(frame, Static(np.multiply), [x, y]), factors)
    return call(frame, Static(np.sum), [product, _integers(list(map(order.index, summed))), dtype])


def _as_matrices(frame: Frame, terms: Sequence[_Term], output: str, dtype: Static) -> Object | None:
    """None unless the rows, the columns and the sum all have lengths that are not known."""
    first, second = terms
    stack = "".join(k for k in output if k in first.labels and k in second.labels)
    rows, columns = ("".join(k for k in output if k not in t.labels) for t in (second, first))
    summed = "".join(k for k in first.labels if k not in output)
    if dtype.object.kind != "f" or set(summed) != set(second.labels) - set(output):
        return None
    extents = (zip(term.labels, shape_of(frame.b, term.array), strict=True) for term in terms)
    small = {k for pairs in extents for k, extent in pairs if ops.static_extent(extent) is not None}
    if any(set(labels) <= small for labels in (rows, columns, summed)):
        return None
    a, b = (
        _aligned(frame, first, stack + rows + summed),
        _aligned(frame, second, stack + summed + columns),
    )
    ranks = literal(len(stack)), literal(len(summed))
    product = call(frame, Static(contractions.stacked_tensordot), [a, b, *ranks])
    return _aligned(frame, _Term(stack + rows + columns, product), output)


def _integers(values: Sequence[int]) -> Object:
    return tuple_of(map(literal, values))
