"""The "xla" accelerator: TensorFlow's twin of a model, compiled for a few shapes."""
