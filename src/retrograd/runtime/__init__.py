"""What compiled code needs while it runs: a loader, an allocator and a thread pool."""
