"""The public functions.

`jit`, `transforms`, `custom`, `check_grads` and `explain` define them. `wrapper` is what their
results share, `pickling` how those travel, and `sparsity` colours a Jacobian.
"""
