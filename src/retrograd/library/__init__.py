"""Python's and NumPy's functions, written in the compiled subset. One topic a file."""
