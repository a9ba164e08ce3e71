"""The fused, unpadded path for encoder models."""
