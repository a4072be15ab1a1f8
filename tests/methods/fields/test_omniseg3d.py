import math

import numpy as np
import pytest
import torch

from bench.methods.common.patches import Patches, cast_batches
from bench.methods.method import Click
from bench.methods.omniseg3d.config import OmniSeg3DConfig
from bench.methods.omniseg3d.hierarchy import Lesson
from bench.metrics.masks import iou


@pytest.fixture(scope="module")
def model(fit):
    # Exact masks part every thing in every view, which sets its parts further apart than SAM's masks do.
    return fit("omniseg3d", {"steps": 100, "thresholds.whole": 0.4, "thresholds.part": 0.8})


def literal_contrast(rendered, patches, masks, min_rays):
    rendered = rendered / rendered.detach().norm(dim=1, keepdim=True)
    present = [k for k in range(len(masks)) if (patches == k).sum() > min_rays]
    centres = []
    for own in (rendered[patches == k] for k in present):
        spread = (own - own.mean(dim=0)).norm(dim=1).sum().item()
        centres.append(own.mean(dim=0) / np.clip(10 * spread / (len(own) * math.log(len(own) + 10)), 0.5, 1))
    total = 0
    for a in present:
        errors, floor = -(rendered[patches == a] @ torch.stack(centres).T).log_softmax(dim=1), torch.zeros(1, 1)
        shared = (masks[a] & masks[present]).sum(axis=1)
        for tier, count in enumerate(sorted(set(shared), reverse=True)[:-1]):
            raised = torch.maximum(errors[:, shared == count], floor)
            total, floor = total + 5.0**-tier * raised.mean(dim=1).sum(), raised.amax(dim=1, keepdim=True)
    return total


@pytest.mark.parametrize("seed", range(4))
def test_the_loss_and_its_gradient_agree_with_loops(wall, seed):
    rng, (masks, camera) = np.random.default_rng(seed), wall.scene.views[1].masks()
    (batch,) = cast_batches(wall.gaussians, camera, Patches.of(masks, 0), OmniSeg3DConfig(rays=200), rng)
    batch.patches[np.flatnonzero(batch.patches == 0)[3:]] = 1
    held = rng.random((8, 6)) < 0.6
    values = rng.normal(size=(256, 4)) * 0.1 * seed + rng.normal(size=(8, 4))[wall.parts]
    features = torch.tensor(values).float()[batch.weights.gaussians].requires_grad_()
    fast = Lesson.of(batch, held, 3, 0.2).contrast(features)
    literal = literal_contrast(batch.weights @ features, batch.patches, held, 3)
    torch.testing.assert_close(fast, literal)
    gradients = (torch.autograd.grad(loss, features) for loss in (fast, literal))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_cosines_fall_from_a_part_to_its_sibling_to_strangers(wall, model):
    cosines = model.affinities(wall.click(3, 1), "whole")
    own, sibling, strangers = (np.median(cosines[at]) for at in (wall.parts == 0, wall.parts == 1, wall.wholes > 0))
    assert own - 0.02 > sibling > strangers + 0.5


def test_a_text_becomes_a_click_on_its_mask(wall, model):
    assert wall.parts[model.click_for(wall.query("part 6"), "part").gaussians].tolist() == [6]
    assert iou(model.select_by_text(wall.query("thing 1"), "whole"), wall.wholes == 1) > 0.8
    assert iou(model.select_by_text(wall.query("part 6"), "part"), wall.parts == 6) > 0.8
    assert (model.label_points([wall.query(f"thing {i}") for i in range(4)], "whole") == wall.wholes).mean() > 0.9


def test_a_click_on_nothing_selects_nothing(model):
    assert not model.select_by_click(Click(np.zeros(0, int), np.zeros(0)), "whole").any()
