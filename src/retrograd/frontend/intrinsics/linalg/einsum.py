"""`np.einsum`, as the sum of a product of views, which fuses into one loop nest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from retrograd.frontend.arrays.lazy import as_array
from retrograd.frontend.arrays.loop_nests import shape_of
from retrograd.frontend.core.conversions import constant_truth
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Object, literal, tuple_of
from retrograd.frontend.python.calls import call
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
    while pairwise and len(terms) > 2:
        first, second, *rest = terms
        wanted = output + "".join(term.labels for term in rest)
        kept = "".join(dict.fromkeys(k for k in first.labels + second.labels if k in wanted))
        terms = [_Term(kept, _contracted(frame, [first, second], kept, dtype)), *rest]
    return _contracted(frame, terms, output, dtype)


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
    # The result's last axis is the inner loop if every operand is read along its rows there.
    along_rows = output and not any(output[-1] in term.labels[:-1] for term in terms)
    order = output[:-1] + summed + output[-1] if along_rows else output + summed
    factors = [call(frame, Static(np.asarray), [_aligned(frame, t, order), dtype]) for t in terms]
    product = reduce(lambda x, y: call(frame, Static(np.multiply), [x, y]), factors)
    return call(frame, Static(np.sum), [product, _integers(list(map(order.index, summed))), dtype])


def _integers(values: Sequence[int]) -> Object:
    return tuple_of(map(literal, values))
