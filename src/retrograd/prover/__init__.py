"""Facts about integers, and the queries that race checks and bounds checks put to them.

Users write `expressions`, gather them in `facts`, and get `answers`. `definitions` expands binds
into `forms`, which `algebra` normalises, and `constraints` picks those that a query needs. A
`context` then tries `intervals`, a `search` by the `linear` solver with `lemmas` and `products`,
and last z3, through `smt`. `extremes` finds symbolic lower bounds.
"""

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
