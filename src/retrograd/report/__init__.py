"""What `explain` says.

`summary` is the report, and `interpreted` stands in for it where the function does not compile.
Both open with the `findings` of a run, in `units` that suit. `loops` and `barriers` make notes on
the compiled code, and `html` is the view in a notebook.
"""
