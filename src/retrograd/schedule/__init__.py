"""Parallel loops: whether they race, and how they and their accumulations are run."""
