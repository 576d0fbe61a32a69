"""The derivatives of a call from Python, which are computed at once.

`eager`, `forward`, `reverse` and `values` implement `transforms/protocols.py`, and `lanes` batches
their sweeps. A sparse derivative has its `colouring`, and `patterns` finds where its entries are.
"""
