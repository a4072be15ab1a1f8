"""The options that follow `--slurm`, which are sbatch's own."""

import re
from collections.abc import Mapping

from bench.config import require_device_name
from bench.errors import InputError
from bench.runs.runner import TRAINING

_ARRAY_SIZE = "array-size"
_RESERVED = ("array", "chdir", "error", "job-name", "nodes", "ntasks", "ntasks-per-node", "output", "wait", "wrap")


class Options:
    """One that begins with `training.` holds only for training. True stands for an option that takes no value."""

    def __init__(self, given: Mapping[str, object]) -> None:
        self._given = {key.replace("_", "-"): value for key, value in given.items()}
        size = str(self._given.pop(_ARRAY_SIZE, ""))
        if size and not (size.isdecimal() and int(size)):
            raise InputError(f"--slurm {_ARRAY_SIZE}={size} is no number of jobs. Give a whole number from 1 up.")
        self.array_size = int(size) if size else None
        for key, value in self._given.items():
            name = key.removeprefix(f"{TRAINING}.")
            # Each becomes a line of a shell script.
            if not re.fullmatch(r"[a-z][a-z0-9-]*", name) or not str(value).isprintable():
                raise InputError(f"--slurm {key!r} is not an option of sbatch on one line. Write it as time=2:00:00.")
            if name in _RESERVED:
                raise InputError(f"--slurm {key} would break the jobs, which set it themselves. Leave it out.")

    def of(self, wave: str) -> dict[str, object]:
        own = {key.removeprefix(f"{wave}."): value for key, value in self._given.items() if key.startswith(f"{wave}.")}
        return {key: value for key, value in self._given.items() if "." not in key} | own

    def device_kind(self, device: str) -> str:
        """The submitter may have no GPU where the jobs have one, so `auto` goes by what is asked for."""
        require_device_name(device)
        if device != "auto":
            return device
        has_gpu = _asks_for_gpu(self.of(""))
        if has_gpu != _asks_for_gpu(self.of(TRAINING)):
            raise InputError("All of a run's jobs use one kind of device. Ask for the GPU without `training.`.")
        return "cuda" if has_gpu else "cpu"


def _asks_for_gpu(options: Mapping[str, object]) -> bool:
    counts = [str(value) for key, value in options.items() if key.startswith("gpus")]
    counts += [resource for resource in str(options.get("gres", "")).split(",") if resource.startswith("gpu")]
    return any(count.rpartition(":")[2] != "0" for count in counts)
