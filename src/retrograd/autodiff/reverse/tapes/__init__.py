"""Where kept values live.

`stacks` sizes them on a graph of both sweeps, and `layout` gives each value a tape. `forecast`
counts ragged rows, and `frames` says what a caller keeps for its callee.
"""
