"""What user code names, and the front end recognises.

`loops` and `kernels` have the loop markers, `transforms` describes transformed functions, and
`errors` quotes a `position` in the source. `signatures` reads what a callable takes.
"""
