"""The `accel-pipelines` command: arguments in, progress and messages out."""
