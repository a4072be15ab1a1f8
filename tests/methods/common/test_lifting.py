import numpy as np
import pytest
import torch

from bench.methods.common import lifting
from bench.methods.common.lifting import mask_masses, stride_for, strided_pixels
from bench.splat.render import render


def masses_by_rendering(gaussians, camera, images):
    """The image W f is linear in f, so W'm is the gradient of its product with m."""
    features = torch.zeros(len(gaussians), len(images), requires_grad=True)
    drawn = render(gaussians, camera, features).image
    return torch.autograd.grad(drawn, features, torch.tensor(images, dtype=torch.float32))[0].T.numpy()


@pytest.mark.parametrize("stride", [1, 3])
def test_masses_are_the_blend_weights_summed_over_each_mask(wall, stride, monkeypatch):
    scene = wall.scene
    monkeypatch.setattr(lifting, "_BAND", 100)
    masks, camera = scene.views[0].masks()
    labels = masks.labels[:2].copy()
    labels[:, :10] = -1
    grid = np.zeros(labels[0].shape)
    grid.flat[strided_pixels(camera, stride)] = 1
    grid /= grid.mean()

    found = mask_masses(scene.gaussians, camera, labels, len(masks), stride)
    for level, masses in zip(labels, found.levels, strict=True):
        present = np.unique(level[level >= 0])[:2]
        expected = masses_by_rendering(
            scene.gaussians, camera, np.array([*(level == m for m in present), grid > 0]) * grid
        )
        assert np.allclose(masses.toarray()[present], expected[:2], rtol=1e-3, atol=1e-2)
        assert np.allclose(found.seen, expected[2], rtol=1e-3, atol=1e-2)
        assert not np.delete(masses.toarray(), np.unique(level[level >= 0]), axis=0).any()


def test_a_view_without_masks_is_still_seen(wall):
    scene = wall.scene
    masks, camera = scene.views[0].masks()
    found = mask_masses(scene.gaussians, camera, np.full_like(masks.labels, -1), 0, stride=2)
    assert [level.shape for level in found.levels] == [(0, len(scene.gaussians))] * 3
    assert found.seen.sum() > 0.5 * camera.width * camera.height


def test_the_stride_keeps_to_the_budget(wall):
    camera = wall.scene.views[0].view.camera.resized(640, 480)
    assert [len(strided_pixels(camera, stride_for(camera, rays))) for rays in (0, 80_000, 1)] == [307_200, 76_800, 2]
