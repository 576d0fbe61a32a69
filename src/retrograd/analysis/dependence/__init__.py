"""Whether two accesses can touch one element.

`accesses` lists those of a loop, `loops` compares them, and `queries` puts what is left to the
prover. `last_writes` shows that an element is never written after it is read.
"""
