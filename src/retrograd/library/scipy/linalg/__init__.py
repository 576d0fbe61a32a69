"""`scipy.linalg`.

`functions` has SciPy's names. The `equations` and `matrix_functions` that NumPy lacks have rules of
their own.
"""
