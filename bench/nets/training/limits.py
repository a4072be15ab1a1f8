"""Learning from less, on data that has no official lists. A smaller subset always lies within a larger one."""

import numpy as np
from jaxtyping import Int


def chosen_scans(count: int, share: float, seed: int) -> list[int]:
    return sorted(np.random.default_rng(seed).permutation(count)[: max(1, round(share * count))].tolist())


def with_few_labels(classes: Int[np.ndarray, "n"], kept: int, seed: int, scan: int) -> Int[np.ndarray, "n"]:
    labelled = np.random.default_rng((seed, scan, 1)).permutation(np.flatnonzero(classes >= 0))
    few = classes.copy()
    few[labelled[kept:]] = -1
    return few
