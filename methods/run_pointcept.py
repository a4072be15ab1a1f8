"""A command that has Pointcept's own tester label a scan. Run it with the Python of Pointcept's environment."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path


def existing(path):
    return Path(path).expanduser().resolve(strict=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--tester", type=existing, required=True, help="tools/test.py in a Pointcept checkout")
parser.add_argument("--config", type=existing, required=True)
parser.add_argument("--checkpoint", type=existing, required=True)
parser.add_argument("folder", type=existing)
arguments = parser.parse_args()
folder, checkout = arguments.folder, arguments.tester.parents[1]

request = json.loads((folder / "request.json").read_text())
if request["task"] != "label":
    sys.exit("This recipe gives classes only. Score Pointcept's instances with `bench score`.")

# Pointcept takes a scan without a file of classes as unlabelled.
scan = folder / "data" / "val" / "scan"
scan.mkdir(parents=True)
for name in ("coord.npy", "color.npy", "normal.npy"):
    shutil.move(folder / name, scan / name)

options = {
    "weight": arguments.checkpoint,
    "save_path": folder / "test",  # A new one, since the tester reuses any prediction that it finds there.
    "seed": request["seed"],
    "data.test.data_root": folder / "data",
    "data.test.split": "val",
}
command = [sys.executable, arguments.tester, "--config-file", arguments.config, "--num-gpus", "1", "--options"]
command += [f"{key}={value}" for key, value in options.items()]
status = subprocess.run(command, cwd=checkout, env={**os.environ, "PYTHONPATH": str(checkout)}).returncode
if status:
    sys.exit(f"Pointcept's tester exited with status {status}.")
shutil.move(folder / "test" / "result" / "scan_pred.npy", folder / "output" / "labels.npy")
