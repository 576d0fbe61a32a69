"""`scipy.sparse`, and the solvers of `scipy.sparse.linalg`.

Entries are arrays like any others, so only `products` and `solving` have rules. Where the entries
go is integer work, which SciPy does in `plans`. `forms` gathers and sums the entries by those, and
`arithmetic` is written with it, for both tiers. `builders` are the matrices that take assignments.
`members` has a matrix's attributes, and `functions` the package's. All are written with `tools`.
"""
