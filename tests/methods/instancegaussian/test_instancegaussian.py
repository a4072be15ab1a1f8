import numpy as np
import pytest
import torch

from bench.methods.instancegaussian.config import PRESETS, MergeConfig
from bench.methods.instancegaussian.grouping import anchor_owners, merge, over_segment
from bench.methods.instancegaussian.method import InstanceGaussian
from bench.methods.instancegaussian.sharing import shared
from bench.methods.opengaussian.supervision import Supervision

CONFIG = PRESETS["default"]


def test_many_segments_merge_into_the_things_that_the_masks_show(wall):
    changes = {"children": 1, "segments": 40, "features.steps": 60, "settling.steps": 20}
    method = InstanceGaussian(CONFIG.changed(changes | {"segment_codes.steps": 150, "instance_codes.steps": 30}))
    model = method.load(method.fit(wall.scene, 0).arrays())
    groups = model.groups("whole").toarray()
    assert sorted(map(tuple, groups)) == sorted(tuple(wall.wholes == i) for i in range(4))
    assert np.array_equal(model.select_by_text(wall.query("thing 2"), "whole"), wall.wholes == 2)
    assert np.array_equal(model.select_by_click(wall.click(1, 1), "part"), wall.parts == 0)


def test_an_anchor_gets_the_gradients_of_all_its_gaussians(wall):
    rng = np.random.default_rng(0)
    rays = Supervision.of(wall.scene, 0, CONFIG, rng).rays[0]
    owners = torch.from_numpy(anchor_owners(wall.gaussians.means.numpy(), 4, rng))
    assert owners.unique().tolist() == list(range(64))

    features, together = (
        torch.tensor(rng.random((64, 6)), dtype=torch.float32, requires_grad=True),
        shared(rays, owners),
    )
    found, expected = together.blend(features[together.members]), rays.blend(features[owners][rays.members])
    assert torch.allclose(found, expected)
    assert torch.allclose(*(torch.autograd.grad(x.square().sum(), features)[0] for x in (found, expected)), rtol=1e-4)


def test_segments_follow_both_features_and_places():
    rng = np.random.default_rng(0)
    kinds, sides = rng.integers(2, size=(2, 200))
    features, phases = np.eye(6)[kinds], 2.0 * sides[:, None]
    segments = over_segment(features + rng.normal(0, 0.01, (200, 6)), phases + rng.normal(0, 0.01, (200, 3)), 12, rng)
    assert segments.max() == 11
    assert len(set(zip(segments, kinds, sides, strict=True))) == 12


@pytest.mark.parametrize(
    ("voxels", "colours", "min_anchors", "expected"),
    [
        ([(0, 0, 0), (0, 0, 0), (0, 1, 0)], [0, 0.08, 0.16], 1, [0, 0, 0]),  # A chain, whose ends are unlike.
        ([(0, 0, 0), (1, 0, 0), (2, 0, 0)], [0, 0.5, 0], 1, [0, 1, 2]),  # Alike but apart; touching but unlike.
        ([(0, 0, 0), (1, 1, 0), (-1, 0, 0)], [0, 0, 0], 1, [0, 1, 0]),  # An edge is no face.
        ([(0, 0, 0), (0, 0, 0), (0, 0, 0)], [0, 0, 0], 2, [0, 1, 2]),
    ],
)
def test_segments_link_if_they_touch_and_are_alike(voxels, colours, min_anchors, expected):
    config = MergeConfig(reach=0.1, voxel=2, spacings=0, min_anchors=min_anchors)
    assert merge(np.arange(3), 2 * np.array(voxels) + 1, np.array(colours)[:, None], config).tolist() == expected
