"""Decides where each loop runs.

On a CPU: `threads` and `simd`, and `slabs` for the arrays on tapes. On a GPU: cooperative `blocks`,
and the `offload` of all other loops.
"""
