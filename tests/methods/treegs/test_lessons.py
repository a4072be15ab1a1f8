from itertools import permutations

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from bench.methods.common.sight import Sight
from bench.methods.treegs.config import TreeGaussianConfig
from bench.methods.treegs.csd import Mode
from bench.methods.treegs.stage import Stage
from bench.splat.render import render

EXACT = {"rays": 0, "min_weight": 0, "local_stage.pull_reduction": "sum", "local_stage.push_offset": 1e-6}


@pytest.fixture(scope="module")
def sight(scene):
    return Sight.of(scene.views[2], scene.gaussians, TreeGaussianConfig().tree)


@pytest.fixture(scope="module", params=[1, 3], ids=["global", "local"])
def nodes(scene, request):
    """One node, or three slabs that hide each other."""
    x = scene.gaussians.means[:, 0].numpy()
    return np.digitize(x, np.quantile(x, np.arange(1, request.param) / request.param))


@pytest.fixture(scope="module")
def features(scene):
    """They vary smoothly, so that prototypes differ, and roughly, so that pixels do."""
    generator = torch.Generator().manual_seed(0)
    smooth = (4 * scene.gaussians.means @ torch.randn(3, 6, generator=generator)).sin()
    return smooth + 0.3 * torch.randn(smooth.shape, generator=generator)


@pytest.fixture
def evaluate(scene, sight, nodes, features):
    def evaluate(changes, mode=Mode.OPTIMAL, seed=0):
        config, count = TreeGaussianConfig().changed(changes), nodes.max() + 1
        stage = Stage(scene.gaussians, nodes, 1, config.local_stage, config)
        matched = np.tile(sight.areas(1) > 0, (count, 1))
        lesson = stage.lesson(sight, matched, np.full(count, mode), np.random.default_rng(seed))
        tracked = features.clone().requires_grad_()
        loss = lesson.loss(tracked[lesson.members], config.local_stage.push_offset)
        return loss.item(), torch.autograd.grad(loss, tracked)[0]

    return evaluate


def printed_equations(gaussians, nodes, sight, features):
    """Equations 5 and 6, node by node and mask by mask."""
    pull = push = 0
    for node in range(nodes.max() + 1):
        own = torch.from_numpy(nodes == node)
        drawn = render(gaussians[own], sight.camera, features[own])
        regions = [(drawn.alpha > 0.5) & torch.from_numpy(sight.tree.labels[1] == m) for m in range(len(sight.tree))]
        pixels = [drawn.image[:, region].T for region in regions if region.any()]
        pull += sum((values - values.mean(dim=0)).square().sum() for values in pixels)
        gaps = [(a.mean(dim=0) - b.mean(dim=0)).square().sum() for a, b in permutations(pixels, 2)]
        push += sum(1 / (gap + 1e-6) for gap in gaps) / len(gaps)
    return pull, push


def assert_agree(got, expected, tolerance=1e-3):
    assert got[0] == pytest.approx(expected[0], rel=tolerance)
    assert (got[1] - expected[1]).norm() < tolerance * expected[1].norm()


@pytest.mark.parametrize("form", ["kept", "literal"])
@pytest.mark.parametrize("mode", Mode)
def test_each_form_and_mode_equals_the_printed_equations(scene, sight, nodes, features, evaluate, form, mode):
    tracked = features.clone().requires_grad_()
    pull, push = printed_equations(scene.gaussians, nodes, sight, tracked)
    loss = {Mode.OVER: pull, Mode.UNDER: push, Mode.OPTIMAL: pull + push}[mode]
    assert_agree(evaluate(EXACT | {"form": form}, mode), (loss.item(), torch.autograd.grad(loss, tracked)[0]))


def test_kept_weights_equal_the_literal_form_under_the_default_loss(evaluate):
    assert_agree(evaluate({"rays": 0, "min_weight": 0}), evaluate({"form": "literal"}))


# Pull is estimated without bias. Push is not linear in the sampled prototypes, so few rays bias it a little.
@pytest.mark.parametrize(("mode", "tolerance"), [(Mode.OVER, 0.05), (Mode.OPTIMAL, 0.1)])
def test_sampled_rays_estimate_the_literal_loss_and_gradient(evaluate, mode, tolerance):
    draws = [evaluate({"rays": 1500, "min_weight": 0}, mode, seed) for seed in range(60)]
    losses, gradients = zip(*draws, strict=True)
    literal = evaluate({"form": "literal"}, mode)
    assert len(set(losses)) == len(losses)
    assert np.mean(losses) == pytest.approx(literal[0], rel=0.01)
    assert (torch.stack(gradients).mean(dim=0) - literal[1]).norm() < tolerance * literal[1].norm()


def test_the_forms_agree_where_nodes_show_too(evaluate):
    visible = {"region": "visible"}
    assert_agree(evaluate(visible | {"rays": 0, "min_weight": 0}), evaluate(visible | {"form": "literal"}))


def test_only_gaussians_with_enough_support_keep_their_own_features(scene, sight, features):
    config = TreeGaussianConfig().changed({"rays": 0, "min_weight": 0, "min_support": 0.5, "local_stage.steps": 0})
    stage = Stage(scene.gaussians, np.zeros(len(features), int), 0, config.local_stage, config)
    matched, modes = sight.areas(0)[None] > 0, np.zeros((1, 1), int)
    learned = stage.learn(features.numpy(), [sight], lambda _: matched, modes, np.random.default_rng(0))
    is_own = np.isclose(learned["features"], normalize(features), atol=1e-5).all(axis=1)

    probe = torch.zeros(len(features), 1, requires_grad=True)
    drawn = render(scene.gaussians, sight.camera, probe)
    drawn.image[0, (drawn.alpha > 0.5) & torch.from_numpy(sight.tree.labels[0] >= 0)].sum().backward()
    support = probe.grad[:, 0].numpy()
    assert ((support > 0) & (support < 0.49)).any()
    assert is_own[support > 0.51].all()
    assert not is_own[support < 0.49].any()


def test_the_switches_equal_the_modes(evaluate):
    assert_agree(evaluate({"local_stage.push": False}), evaluate({}, Mode.OVER))
    assert_agree(evaluate({"local_stage.pull": False}), evaluate({}, Mode.UNDER))
