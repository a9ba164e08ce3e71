"""The accelerators' names, which the command line lists without importing torch."""

AUTO, NONE, ONNX_RUNTIME, XLA = "auto", "none", "onnxruntime", "xla"
NAMES = ("torchscript", "bettertransformer", "ipex", "compile", ONNX_RUNTIME, XLA)
ALIASES = {"ort": ONNX_RUNTIME}
