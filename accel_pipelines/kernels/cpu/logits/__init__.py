"""Top-k, log-softmax and argmax over a vocabulary."""
