from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.methods.lift.config import PRESETS
from bench.methods.lift.method import Lift
from bench.methods.method import Click, Query
from bench.metrics.masks import iou
from bench.splat.render import render


@pytest.fixture(scope="module")
def model(wall):
    method = Lift(PRESETS["default"])
    return method.load(method.fit(wall.seen((True, False, True)), 0).arrays())


def test_embeddings_are_the_average_of_the_pixels_weighted_by_blend_weight(wall):
    views = wall.scene.views
    model = Lift(PRESETS["paper"]).fit(
        replace(wall.scene, views=(*views[:2], replace(views[2], embedding_entry=None))), 0
    )

    sums = torch.zeros(len(wall.gaussians), 256)
    for view in views[:2]:
        masks, camera = view.masks()
        for index, embedding in enumerate(view.embeddings()):
            probe = torch.zeros(len(sums), 1, requires_grad=True)
            render(wall.gaussians, camera, probe).image[0][masks.labels[1] == index].sum().backward()
            sums += probe.grad * torch.from_numpy(embedding)
    texts = np.array([wall.query(f"part {i}").embedding for i in range(8)])
    expected = torch.nn.functional.normalize(sums, dim=1).numpy() @ texts.T
    assert np.allclose(model.cosines(model.codes("part"), texts), expected, atol=2e-3)


def test_the_scale_names_the_level_of_masks(wall, model):
    assert iou(model.select_by_text(wall.query("thing 2"), "whole"), wall.wholes == 2) > 0.75
    assert iou(model.select_by_text(wall.query("part 5"), "part"), wall.parts == 5) > 0.75
    assert iou(model.select_by_click(wall.click(1, 1), "whole"), wall.wholes == 0) > 0.75
    assert iou(model.select_by_click(wall.click(1, 1), "part"), wall.parts == 0) > 0.75


def test_nothing_is_selected_if_all_is_more_like_a_negative_text(wall, model):
    opposite = -sum(wall.query(f"thing {i}").embedding for i in range(4)) / 2
    assert not model.select_by_text(Query("", opposite), "whole").any()


def test_a_click_on_nothing_selects_nothing(model):
    assert not model.select_by_click(Click(np.empty(0, int), np.empty(0, np.float32)), "whole").any()
