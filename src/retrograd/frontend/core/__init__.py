"""What every part of the front end works with.

`values` are what expressions give, `operations` what can be done with them, and `conversions` how
they change kind. A `frame` is one call, and `branches` merges its variables. The `session` holds
the rest: the `environment` that `globals` reads, guided by their `history`, the `layouts` of
instances, and the notes for `view_or_copy` and `overflow`.
"""
