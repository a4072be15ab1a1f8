"""A command on Gaussians: each takes the mean embedding of the masks under its centre. It needs NumPy and plyfile."""

import json
import sys
from pathlib import Path

import numpy as np
from plyfile import PlyData

folder = Path(sys.argv[1])
request = json.loads((folder / "request.json").read_text())
vertices = PlyData.read(folder / "gaussians.ply")["vertex"]
centres = np.stack([vertices["x"], vertices["y"], vertices["z"], np.ones(request["size"])])

levels = 0
for view in request["views"]:
    own = folder / view["folder"]
    if (own / "embeddings.npy").exists():
        masks, embeddings = np.load(own / "masks.npy"), np.load(own / "embeddings.npy")
        x, y, z, _ = np.array(view["world_to_camera"]) @ centres
        u, v = (view["fx"] * x / z + view["cx"]) / view["width"], (view["fy"] * y / z + view["cy"]) / view["height"]
        inside = (z > 0) & (u >= 0) & (u < 1) & (v >= 0) & (v < 1)
        under = np.full((3, request["size"]), -1)
        under[:, inside] = masks[:, (v[inside] * masks.shape[1]).astype(int), (u[inside] * masks.shape[2]).astype(int)]
        levels = levels + np.pad(embeddings, ((0, 1), (0, 0)))[under]  # No mask, -1, finds the row of zeros.
levels = levels / np.linalg.norm(levels, axis=2, keepdims=True).clip(min=1e-9)
print(f"{request['task']}: {request['size']} Gaussians from {len(request['views'])} views")

if request["task"] == "embed":
    np.save(folder / "output/embeddings.npy", np.concatenate(levels))
    np.save(folder / "output/rows.npy", np.arange(3 * request["size"]).reshape(3, -1))
else:
    similarity = np.load(folder / "texts.npy") @ levels[["whole", "part", "subpart"].index(request["scale"])].T
    if request["task"] == "select":
        np.save(folder / "output/selections.npy", similarity > 0.9 * similarity.max(axis=1, keepdims=True))
    else:
        np.save(folder / "output/labels.npy", similarity.argmax(axis=0))
