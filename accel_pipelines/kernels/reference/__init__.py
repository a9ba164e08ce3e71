"""The reference back end in plain torch, which is also the GPU path and what exports hold."""
