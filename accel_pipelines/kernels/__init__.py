"""The layers that the engine is built from: fused CPU kernels, and their plain torch twins."""
