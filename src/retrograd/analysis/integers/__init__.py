"""The one bridge from IR to the prover.

`bridge` turns values into `symbols`, whose definitions a query binds, and `meanings` has each op's.
`nests` bounds them in terms of what is known before a loop, and `emitting` turns such a bound back
into IR. `counterexamples` refutes the plainly false before the prover is asked.
"""
