"""Whether parallel loops race.

`check` gives the verdict, from the `conflicts` of each loop, the `call_values` that settle them and
the `guards` that can be tested at run time. `carried` has the variables that trips may share,
and `rebinding` turns arrays among them into accumulations. `kernel_limits` has what a kernel may
not do, and `messages` the wording.
"""
