"""Times fairmon beside its peers, checks that their answers agree, and prints a table."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

PARTS = (
    "streams",
    "posts",
    "evaluation",
    "files",
    "decoders",
    "icc",
    "joins",
    "database",
    "scaling",
    "audits",
    "controls",
    "pages",
    "warehouses",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"default: {', '.join(PARTS)}; also: peers")
parser.add_argument("--size", type=float, default=1, help="scales the inputs")
options = parser.parse_args()

print("| Work | fairmon | Beside it |\n|---|---|---|")
for part in options.parts or PARTS:
    with tempfile.TemporaryDirectory(prefix="fairmon-benchmark-") as folder:
        for row in import_module(f"benchmarks.{part}").rows(Path(folder), options.size):
            print(f"| {' | '.join(row)} |", flush=True)
