"""Takes the arguments of Pointcept's tools/test.py, and has no network."""

import argparse
from pathlib import Path

from pointcept.tester import predict

parser = argparse.ArgumentParser()
parser.add_argument("--config-file", type=Path, required=True)
parser.add_argument("--num-gpus", type=int)
parser.add_argument("--options", nargs="+")
arguments = parser.parse_args()
assert arguments.config_file.is_file()
predict(dict(option.split("=", 1) for option in arguments.options))
