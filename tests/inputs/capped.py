"""Run as `python -m tests.inputs.capped FOLDER`: read absurd files with little memory and little time for each."""

import json
import resource
import sys
import time
from pathlib import Path

import psutil

from bench.errors import InputError
from tests.inputs.samples import write_samples

MEMORY = 400 * 2**20
SECONDS = 5


def main(folder):
    samples, messages = write_samples(folder / "samples"), {}
    for sample in samples.values():
        sample.read()  # Libraries and threads take their address space now.
    cap = psutil.Process().memory_info().vms + MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for case, name in json.loads((folder / "cases.json").read_bytes()).items():
        print(case, file=sys.stderr)
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + SECONDS, resource.RLIM_INFINITY))
        path, read = samples[name]
        path.replace(folder / "sound")
        (folder / case).replace(path)
        try:
            read()
        except InputError as error:
            messages[case] = str(error)
        (folder / "sound").replace(path)
    print(json.dumps(messages))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
