"""The public functions.

`jit`, `transforms`, `custom`, `implicit`, `check_grads` and `explain` define them. `wrapper` is
what their results share, `fallback` chooses their tier, `pickling` is how they travel, and
`sparsity` colours a Jacobian.
"""
