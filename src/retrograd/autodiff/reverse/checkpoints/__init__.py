"""Reverses a loop within a memory budget, by running parts of it again."""
