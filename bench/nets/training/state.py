"""All that changes in training, as one safetensors file."""

import json
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from bench.errors import InputError
from bench.progress import note
from bench.store.digest import digest
from bench.store.files import atomic_write


@dataclass(frozen=True, eq=False)
class TrainingState:
    """Batches, rates and random numbers follow from the seed and the step, so they need no saving."""

    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    identity: str
    """A hash of the data, the settings and the seed."""

    def snapshot(self, step: int) -> bytes:
        tensors = {f"network.{name}": tensor for name, tensor in self.network.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": tensor for name, tensor in moments.items()}
        facts = {"identity": self.identity, "step": str(step), "scaler": json.dumps(self.scaler.state_dict())}
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        return safetensors.torch.save(tensors, facts | {"checksum": _checksum(tensors, facts)})

    def restore(self, path: Path) -> int:
        """The number of steps that were done: 0 if the file is absent or damaged."""
        if not path.exists():
            return 0
        try:
            tensors, facts = _read(path)
        except (SafetensorError, ValueError, TypeError) as error:
            note(f"The checkpoint {path} is damaged ({error}), so training starts afresh")
            return 0
        if facts.get("identity") != self.identity:
            raise InputError(f"The checkpoint {path} is of other scans, settings or seed. Delete it to train afresh.")
        weights: dict[str, torch.Tensor] = {}
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            match key.split(".", 1):
                case "network", name:
                    weights[name] = tensor
                case _, rest:
                    index, name = rest.split(".")
                    moments.setdefault(int(index), {})[name] = tensor
        self.network.load_state_dict(weights)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.scaler.load_state_dict(json.loads(facts["scaler"]))
        return int(facts["step"])


def save(path: Path, snapshot: bytes) -> None:
    with atomic_write(path) as file:
        file.write(snapshot)


def _read(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    with safe_open(path, "pt") as file:
        facts, tensors = file.metadata() or {}, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    stated = facts.pop("checksum", None)
    if "identity" not in facts or stated not in (None, _checksum(tensors, facts)):
        raise ValueError("its checksum fails")
    return tensors, facts


def _checksum(tensors: dict[str, torch.Tensor], facts: dict[str, str]) -> str:
    return digest(facts, {name: tensor.numpy() for name, tensor in tensors.items()})
