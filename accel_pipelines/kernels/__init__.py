"""Linear layers, attention and logits: one interface, and its back ends."""
