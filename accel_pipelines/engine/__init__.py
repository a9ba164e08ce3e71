"""The inference engine: our own transformer and search, filled from a checkpoint."""
