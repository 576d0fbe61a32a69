"""Prepares innermost loops for LLVM's vectoriser.

`gather` turns a reversed stencil's scatter around, and `independence` marks what cannot alias.
"""
