"""Facts about integers, and the queries that race checks and bounds checks put to them."""

from retrograd.prover.answers import Answer, Proved, Unknown, Unreachable, Witness
from retrograd.prover.expressions import (
    Expr,
    Var,
    as_expr,
    maximum,
    minimum,
    narrow,
    read,
    select,
    wrap_index,
)
from retrograd.prover.facts import Facts
from retrograd.prover.forms import Form

__all__ = [
    "Answer",
    "Expr",
    "Facts",
    "Form",
    "Proved",
    "Unknown",
    "Unreachable",
    "Var",
    "Witness",
    "as_expr",
    "maximum",
    "minimum",
    "narrow",
    "read",
    "select",
    "wrap_index",
]
