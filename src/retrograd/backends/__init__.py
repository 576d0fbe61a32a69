"""IR to machine code.

`llvm` writes the text that `cpu` and `cuda` share.
"""
