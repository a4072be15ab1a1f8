"""Where the cache keeps what.

STAGE/KEY.npz, STAGE/KEY.lock    an entry, and the lock of whoever makes, checks or removes it
workspaces/NAME/                 the checkpoints and logs of a training
workspaces/NAME.for-KEY          empty; it says that the training ends in training/KEY.npz
.claims/NAME.txt, NAME.lock      the entries that a run is using, and the lock that it holds while it lives
"""

import os
from pathlib import Path

from platformdirs import user_cache_path

from bench.store.files import user_path

CLAIMS, TRAINING, WORKSPACES = ".claims", "training", "workspaces"
CHECKPOINT, LOGS, PREPARED = "checkpoint.safetensors", "logs", "prepared"
"""In a workspace."""
COST = "cost.json"
"""A member of every entry, by which it is told from other npz files."""


def cache_folder() -> Path:
    return user_path(os.environ.get("BENCH_CACHE") or user_cache_path("splatbench"))


def lock_of(path: Path) -> Path:
    return path.with_suffix(".lock")
