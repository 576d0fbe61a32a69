"""What `explain` says.

`summary` is the report. `loops` and `barriers` make its notes, and `html` its view in a notebook.
`interpreted` stands in for all that where the function does not compile.
"""
