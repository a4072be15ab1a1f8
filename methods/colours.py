"""A command that trains on scans: a point takes the commonest class of its colour. It needs only NumPy."""

import json
import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
request = json.loads((folder / "request.json").read_text())


def colour_bins(scan):
    return np.load(scan / "color.npy") // 32 @ np.array([64, 8, 1])


if request["task"] == "train":
    counts = np.zeros((512, len(request["texts"])))
    for scan in (folder / scan["folder"] for scan in request["scans"]):
        classes = np.load(scan / "segment.npy")
        np.add.at(counts, (colour_bins(scan)[classes >= 0], classes[classes >= 0]), 1)
    np.save(folder / "output/classes.npy", counts.argmax(axis=1))
    print(f"Trained on {len(request['scans'])} scans")
else:
    labels = np.load(folder / "model/classes.npy")[colour_bins(folder)]
    if request["task"] == "instances":  # All the points of a class make one instance.
        masks, labels = labels == np.unique(labels)[:, None], np.unique(labels)
        np.save(folder / "output/masks.npy", masks)
        np.save(folder / "output/scores.npy", masks.mean(axis=1))
    np.save(folder / "output/labels.npy", labels)
