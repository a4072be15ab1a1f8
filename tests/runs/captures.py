"""The synthetic scene written to disk in the LERF-OVS layout, as a user's capture would be."""

import json

import cv2
import numpy as np
import PIL.Image
import plyfile

from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.oracles.priors import OraclePriors


def write_capture(root, name="toys", size="tiny", turn=None, shift=(0, 0, 0), scale=1, labels=True):
    """The world is turned by the matrix `turn`, then scaled, then shifted."""
    dataset, turn = Synthetic(SyntheticConfig(size=size)), np.eye(3) if turn is None else turn
    capture, folder = dataset.capture("scene0"), root / name
    (folder / "images").mkdir(parents=True)
    frames = []
    for view in capture.views:
        PIL.Image.fromarray(view.image()).save(folder / "images" / f"{view.name}.png")
        camera, pose = view.camera, np.eye(4)
        pose[:3, :3], pose[:3, 3] = turn @ camera.rotation.T * (1, -1, -1), scale * turn @ camera.position + shift
        frames.append({"file_path": f"images/{view.name}.png", "transform_matrix": pose.tolist()})
    lens = {
        "w": camera.width,
        "h": camera.height,
        "fl_x": camera.fx,
        "fl_y": camera.fy,
        "cx": camera.cx,
        "cy": camera.cy,
    }
    (folder / "transforms.json").write_text(json.dumps({**lens, "frames": frames, "ply_file_path": "points.ply"}))

    columns = [*(scale * capture.points.positions @ turn.T + shift).T, *capture.points.colours.T]
    points = np.rec.fromarrays(columns, names="x,y,z,red,green,blue")
    plyfile.PlyData([plyfile.PlyElement.describe(points, "vertex")]).write(folder / "points.ply")

    for frame in dataset.labelled_frames("scene0") if labels else []:
        objects = [
            {"category": text, "segmentation": outline[:, 0].tolist(), "note": "whole"}
            for text, mask in frame.masks.items()
            for outline in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            if frame.kinds[text] == "whole" and len(outline) > 2
        ]
        path = root / "label" / name / f"{frame.view}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"info": {"width": camera.width, "height": camera.height}, "objects": objects}))
    return folder


class PriorsFromTruth:
    """Stands in for SAM and SigLIP on a written capture, so that tests of the harness need no model."""

    def __init__(self, settings, dataset, cache, device):
        self.fingerprints = {}
        self.priors = OraclePriors(Synthetic(SyntheticConfig(size="tiny")), "scene0", settings.oracle, cache)

    def of(self, scene, views):
        return self.priors
