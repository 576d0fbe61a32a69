"""Where kept values live.

`layout` gives each a tape, `slots` sizes one trip's row, and `forecast` counts ragged rows.
"""
