"""Running on a GPU: the driver, memory, arrays, and the launches of one call."""
