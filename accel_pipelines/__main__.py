"""`python -m accel_pipelines` is the `accel-pipelines` command."""

import sys

from accel_pipelines.cli.main import main

sys.exit(main())
