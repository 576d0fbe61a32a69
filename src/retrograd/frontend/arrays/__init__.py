"""Whole arrays.

`creation` makes them, and `indexing` views them. An operation on them is `lazy` until `loop_nests`
computes it, or an `assignment` stores it, safe from `overlap`.
"""
