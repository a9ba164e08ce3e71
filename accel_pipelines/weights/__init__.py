"""A model's files: the hub, safetensors, and the cache of packed weights."""
