"""The walk over a syntax tree.

`statements` runs a body, with `assignments`, `raising`, and `loops` and `generators`, which share
their `carrying` of variables. `expressions` evaluates, with `comprehensions` and the `spreading` of
starred arguments.
"""
