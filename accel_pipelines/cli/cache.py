"""The `cache` command."""

import argparse
import json
from datetime import datetime

from accel_pipelines.cli.table import print_table
from accel_pipelines.common import cache_folder


def run(arguments: argparse.Namespace) -> int:
    entries, folder, limit = cache_folder.entries(), cache_folder.root(), cache_folder.size_limit()
    if arguments.action == "clear":
        cache_folder.clear()
    listed = [
        {
            "model": entry.model,
            "bytes": entry.size,
            "last_used": datetime.fromtimestamp(entry.last_used).isoformat(" ", "seconds"),
            "file": str(entry.file),
        }
        for entry in entries
    ]
    total = f"{sum(entry.size for entry in entries) / 1e9:.2f} GB"
    if arguments.json:
        key = "removed" if arguments.action == "clear" else "entries"
        print(json.dumps({"folder": str(folder), "limit_bytes": limit, key: listed}, indent=2))
    elif arguments.action == "clear":
        print(f"Removed {total} from {folder}.")
    else:
        rows = [
            [f"{each['model']}", f"{entry.size / 1e6:,.0f}", f"{each['last_used']}"]
            for each, entry in zip(listed, entries, strict=True)
        ]
        if rows:
            print_table([["model", "MB", "last used"], *rows])
        print(
            f"{folder} holds {total}, "
            + (f"of {limit / 1e9:g} at most." if limit else "and is turned off.")
        )
    return 0
