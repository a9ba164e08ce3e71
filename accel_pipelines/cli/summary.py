"""What a command prints when its work is done."""

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from accel_pipelines.common.publishing import STANDARD


def print_summary(result: Any, arguments: argparse.Namespace, is_needed: bool = False) -> None:
    """`--quiet` leaves it out, unless it is the command's whole result."""
    stream = sys.stderr if arguments.output == STANDARD else sys.stdout
    if arguments.json:
        print(json.dumps(asdict(result)), file=stream)
    elif arguments.progress or is_needed:
        print(result, file=stream)
