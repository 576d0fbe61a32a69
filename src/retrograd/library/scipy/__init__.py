"""SciPy's functions, a subpackage a file: `special` and `stats`, whose formulas are `families`."""
