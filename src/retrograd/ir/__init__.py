"""The intermediate representation: typed SSA with nested regions.

`types`, `nodes` and `ops` define it. `builder` emits it, applying the identities of `folding`, and
`terms` gives emitted values Python's operators. Every pass is a `rewriter`. `printer` and `parser`
are its text form, `verifier` checks it, and `interpreter` says what it means. `guesses`
lets a pass leave out rare cases.
"""
