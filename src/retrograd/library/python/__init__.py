"""Python's own functions.

`floats` and `integers` have those of `math`, and `sequences` the builtins that loop.
"""
