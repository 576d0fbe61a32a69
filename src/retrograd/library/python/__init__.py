"""Python's own functions.

`floats` and `integers` have those of `math`, and `sequences` the builtins that add up.
`containers` are those that change at run time, and `iteration` has what serves any of them.
`itertools`, `statistics`, `ordered` and `standard` have other modules of the standard library.
`patterns` and `rebinding` serve rewritten syntax.
"""
