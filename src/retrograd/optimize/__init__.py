"""IR to faster IR."""
