"""The accelerators' names, which the command line lists without importing torch."""

AUTO, NONE, ENGINE, TORCHSCRIPT = "auto", "none", "engine", "torchscript"
ONNX_RUNTIME, XLA = "onnxruntime", "xla"
NAMES = (ENGINE, TORCHSCRIPT, "bettertransformer", "ipex", "compile", ONNX_RUNTIME, XLA)
KERNELS = "kernels"  # Only "auto" chooses it.
ALIASES = {"ort": ONNX_RUNTIME}
