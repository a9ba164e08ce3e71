"""Speed and quality measurements. Run them from the project root with `python -m`."""

import os

# ONNX Runtime, which faster-whisper uses too, would otherwise report to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
