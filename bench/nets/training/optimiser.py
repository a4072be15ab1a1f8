"""AdamW on a one-cycle schedule."""

import math

import torch

from bench.nets.training.config import TrainingConfig

_FIRST_RATE, _LAST_RATE = 1e-1, 1e-4
"""As shares of the peak."""
_MOMENTUM_AT_ENDS, _MOMENTUM_AT_PEAK = 0.95, 0.85


def build_optimiser(network: torch.nn.Module, config: TrainingConfig) -> torch.optim.AdamW:
    groups = [
        {"params": [p for name, p in network.named_parameters() if ("block" in name) == in_block], "peak": peak}
        for in_block, peak in ((False, config.rate), (True, config.rate * config.block_rate))
    ]
    return torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)


def schedule(optimiser: torch.optim.Optimizer, step: int, steps: int, warm_up: float) -> None:
    """What torch's OneCycleLR sets, but from the step alone, and for runs of any length."""
    peak = warm_up * steps - 1
    if step < peak:
        floor, way_down = _FIRST_RATE, 1 - step / peak
    else:
        floor, way_down = _LAST_RATE, (step - peak) / (steps - 1 - peak)
    height = (1 + math.cos(math.pi * way_down)) / 2
    for group in optimiser.param_groups:
        group["lr"] = group["peak"] * (floor + (1 - floor) * height)
        group["betas"] = (_MOMENTUM_AT_ENDS + (_MOMENTUM_AT_PEAK - _MOMENTUM_AT_ENDS) * height, group["betas"][1])
