"""`scipy.stats`.

`distributions` has the methods, over the formulas of the `families` and their `moments`.
`multivariate` has the distributions of vectors, and `samples` the statistics of data.
"""
