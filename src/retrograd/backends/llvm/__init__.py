"""Writes IR as LLVM text, for any target.

`function` writes one function of a `unit`, as `text`, after `splitting` any huge region, and leaves
control flow to `regions`. It uses `layout`, `memory` and `ownership` for references, `frame` and
`reports` for failures, `loops` and `aliasing` for the optimiser's metadata, and `foreign` for calls
out. `arithmetic` has the scalar ops, and `elementary` the functions, as `approximations` by
`polynomials` and `compositions` of those. `products` multiplies small matrices, and `scattered` has
the accesses whose lanes each have their own index.
"""
