"""SciPy's functions, a subpackage a file.

`special`, `signal`, `stats` with the formulas of its `families`, and `linalg` with the rules of its
`equations`.
"""
