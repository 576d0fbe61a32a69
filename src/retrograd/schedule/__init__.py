"""Decides where each loop runs.

On a CPU: `threads` and `simd`. On a GPU: cooperative `blocks`, and the `offload` of all other
loops.
"""
