"""Derivatives where eigenvalues or singular values repeat. See Note [Repeated values].

`meetings` finds where a program puts values and vectors back together, and `limits` adds the terms
that those places are owed. `scales` says how close two small values must be to count as equal.
"""
