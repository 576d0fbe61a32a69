"""IR to faster IR, one pass a file.

Control: `inlining`, `control` and `dead_code`. Memory: `promotion`, `scalar_replacement`,
`forwarding`, `invariants` and `accumulations`. Lists of arrays: `extents` and `rows`.
Array statements: `fusion`.
Checks: `bounds` and `speculation`. Around derivatives: `predication`, `rounding`
and `extremes` before them, and `skip_zero_adjoints` and `lower_ad_ops` after.
Last, `slabs` lays the arrays of a tape end to end.
"""
