"""Where kept values live.

`stacks` sizes them on a graph of both sweeps, and `layout` gives each value a tape. `forecast`
counts ragged rows.
"""
