from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.methods.common.lifting import stride_for
from bench.methods.treelift import sweep
from bench.priors.masks import Masks
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.render import render

CAMERA = Camera(53, 37, 40, 40, 25, 19, np.eye(4))


def cloud(axes):
    """Of all sizes, with some behind the camera and some beside the image."""
    means, scales, rotations, opacities = torch.randn(200, 11, generator=torch.Generator().manual_seed(0)).split(
        [3, 3, 4, 1], dim=1
    )
    return Gaussians(
        means / 2 + torch.tensor([0, 0, 1]), scales[:, :axes] - 4, rotations, opacities[:, 0], means[:, None]
    )


def overlapping_masks():
    y, x = np.mgrid[:37, :53]
    circles = [np.hypot(x - 5 * i, y - 3 * i) < 6 + i for i in range(10)]
    return circles, Masks.painted(circles, [0] * 10, 37, 53)


@pytest.mark.parametrize(("axes", "rays"), [(3, 0), (3, 250), (2, 500)])
def test_the_sweep_sums_the_blend_weights_of_the_rasteriser(axes, rays):
    gaussians, (circles, masks), stride = cloud(axes), overlapping_masks(), stride_for(CAMERA, rays)
    grid = np.zeros((37, 53))
    grid[::stride, ::stride] = 1
    # The image W f is linear in f, so W'm is the gradient of its product with m.
    features = torch.zeros(len(gaussians), 11, requires_grad=True)
    images = torch.tensor(np.array([*circles, grid]) * grid, dtype=torch.float32)
    expected = torch.autograd.grad(render(gaussians, CAMERA, features).image, features, images)[0].T.numpy()

    found = sweep.lift_masks(gaussians, CAMERA, masks, rays).toarray() * grid.sum()
    assert expected[:-1].sum(axis=1).min() > 0.5
    assert np.all(found <= expected * 1.001 + 1e-3)
    assert np.allclose(found, expected, rtol=0.02, atol=0.15)
    assert found.sum() > 0.99 * expected.sum()


def test_a_view_of_nothing_has_no_weight():
    gaussians = cloud(3)
    behind = replace(gaussians, means=gaussians.means - torch.tensor([0, 0, 9]))
    lifted = sweep.lift_masks(behind, CAMERA, overlapping_masks()[1], 0)
    assert (lifted.shape, lifted.nnz) == ((11, 200), 0)
