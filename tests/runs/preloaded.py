"""The slow imports of a run. Ours are left out: they start OpenMP's threads, after which a process cannot fork."""

from importlib import import_module

import numba

for name in ("pytest", "cv2", "pydantic.main", "scipy.spatial", "torch._dynamo", "torch.utils.tensorboard"):
    import_module(name)
numba.njit(lambda: None)()  # Its first call loads most of numba.
