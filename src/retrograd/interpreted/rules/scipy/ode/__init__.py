"""Initial-value problems.

`solutions` finds the plain solution, with SciPy's values. To be quick, it takes the steps of
SciPy's methods in machine code: `explicit`, `bdf` and `radau`, which share their `control`.
`trajectories` gives a solution its derivatives, across the `switches` at which its slope jumps.
"""
