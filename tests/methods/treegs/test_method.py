from dataclasses import replace

import numpy as np
import pytest

from bench.methods.method import Click, Query
from bench.methods.treegs import method
from bench.methods.treegs.config import PRESETS
from bench.methods.treegs.method import TreeGaussian
from bench.metrics.masks import iou
from bench.oracles.config import OracleConfig
from bench.oracles.priors import OraclePriors
from bench.priors.source import segment_views
from bench.protocols.subject import Subject, click_at
from bench.store.cache import Cache
from bench.store.digest import digest

BRIEF = {"global_stage.steps": 20, "local_stage.steps": 20, "cascade": "whole,part", "clusters.roots": 4}


def fit(scene, changes=(), preset="default", seed=0):
    return TreeGaussian(PRESETS[preset].changed(dict(changes))).fit(scene, seed)


@pytest.fixture(scope="module")
def model(scene):
    return fit(scene)


@pytest.fixture
def overlap(scene, tiny_dataset):
    """The IoU of a selection with a named thing, in the second view."""
    view = scene.views[1].view
    truth, subject = tiny_dataset.segments("scene0", view.name), Subject(None, "whole", scene.gaussians, {}, None)

    def overlap(selection, name):
        shown = subject.blended(selection[:, None], view.camera)[0] > 0.5
        return iou(shown, (truth.labels == truth.names.index(name)).any(axis=0))

    return overlap


def ask(scene, text):
    return Query(text, scene.embed_text(text))


def test_every_node_lies_in_one_parent(model):
    assert len(model.levels) == 4
    for above, level in zip(model.levels, model.levels[1:], strict=False):
        assert np.array_equal(level.parents[level.nodes], above.nodes)
    assert len(model.level("whole").parents) < len(model.level("part").parents)


@pytest.mark.parametrize(("text", "scale"), [("chair", "whole"), ("chair seat", "part"), ("chair seat", "subpart")])
def test_text_selects_wholes_and_parts(scene, model, overlap, text, scale):
    assert overlap(model.select_by_text(ask(scene, text), scale), text) > 0.75


def test_one_click_selects_the_part_or_its_whole(scene, tiny_dataset, model, overlap):
    view = scene.views[1].view
    truth = tiny_dataset.segments("scene0", view.name)
    y, x = np.median(np.argwhere(truth.labels[1] == truth.names.index("chair seat")), axis=0).astype(int)
    click = click_at(scene.gaussians, view.camera, x, y)
    assert overlap(model.select_by_click(click, "whole"), "chair") > 0.75
    assert overlap(model.select_by_click(click, "part"), "chair seat") > 0.75
    assert not model.select_by_click(Click(np.zeros(0, int), np.zeros(0)), "whole").any()


def test_every_point_gets_a_label(scene, model, overlap):
    names = ["floor", "mug", "chair", "apple", "traffic cone"]
    labels = model.label_points([ask(scene, name) for name in names], "whole")
    assert labels.min() == 0
    assert min(overlap(labels == index, name) for index, name in enumerate(names)) > 0.8


def test_the_local_stage_parts_objects_that_share_a_root(scene, overlap):
    def mug(local):
        model = fit(scene, {"clusters.roots": 1, "cascade": "whole", "local": local})
        return overlap(model.select_by_text(ask(scene, "mug"), "whole"), "mug")

    assert mug(False) < 0.2
    assert mug(True) > 0.75


def test_pieces_of_one_thing_are_selected_together(scene, overlap):
    model = fit(scene, {"clusters.roots": 60, "cascade": "whole"})
    chair = model.select_by_text(ask(scene, "chair"), "whole")
    assert len(np.unique(model.level("whole").nodes[chair])) > 1
    assert overlap(chair, "chair") > 0.75


@pytest.mark.parametrize("preset", PRESETS)
def test_with_no_masks_nothing_is_selected(scene, preset):
    model = fit(scene, BRIEF | {"tree.min_share": 0.99}, preset)
    assert not model.select_by_text(ask(scene, "mug"), "part").any()
    assert (model.label_points([ask(scene, "mug")], "whole") == -1).all()


def test_the_cascade_runs_to_any_depth(scene):
    model = fit(scene, BRIEF | {"cascade": "whole,whole,part,part,subpart"})
    assert model.level("part") is model.levels[4]
    assert np.array_equal(model.levels[5].parents[model.levels[5].nodes], model.levels[4].nodes)


def test_the_papers_formulas_find_objects_too(scene, overlap):
    quicker = {"global_stage.steps": 300, "global_stage.rate": 0.02, "local_stage.steps": 0, "cascade": "whole"}
    model = fit(scene, quicker | {"clusters.roots": 6, "denoise.enabled": False}, "paper")
    assert overlap(model.select_by_text(ask(scene, "traffic cone"), "whole"), "traffic cone") > 0.6


@pytest.fixture(scope="module")
def noisy(scene, tiny_dataset):
    priors = OraclePriors(tiny_dataset, "scene0", OracleConfig(over_segmentation=0.3), Cache())
    return replace(scene, views=segment_views(priors, [view.view for view in scene.views], 0, 0))


@pytest.fixture(scope="module")
def base(noisy):
    return digest(fit(noisy, BRIEF).arrays())


@pytest.fixture(scope="module")
def remembering(noisy, tmp_path_factory):
    """A scene that remembers the base settings' stages, and whether each stage asked of it had to be computed."""
    cache, computed = Cache(tmp_path_factory.mktemp("parts")), []

    def remember(name, inputs, compute):
        entry = cache.entry(name, inputs, compute)
        computed.append(not entry.cost.cached)
        return entry.load()

    scene = replace(noisy, remember=remember)
    fit(scene, BRIEF)
    return scene, computed


def test_the_groups_are_what_clicks_select(model):
    level = model.level("part")
    clicks = (Click(np.flatnonzero(level.nodes == node)[:1], np.ones(1)) for node in range(len(level.parents)))
    selections = {model.select_by_click(click, "part").tobytes() for click in clicks}
    assert {row.tobytes() for row in model.groups("part").toarray()} == selections


def test_the_seed_decides_the_model(remembering, base):
    assert digest(fit(remembering[0], BRIEF).arrays()) == base != digest(fit(remembering[0], BRIEF, seed=1).arrays())


@pytest.mark.parametrize(
    ("switch", "reused_stages"),
    [
        *(
            ({f"{stage}_stage.{loss}": False}, n)
            for n, stage in enumerate(("global", "local"))
            for loss in ("pull", "push")
        ),
        ({"csd": False}, 1),
        ({"tree.edges": False}, 0),
        ({"tree.min_share": 0.01}, 0),
        ({"clusters.position_weight": 0}, 1),
        ({"clusters.noise": 0.2}, 1),
        ({"denoise.enabled": False}, 3),
        ({"language.region": "silhouette"}, 3),
        ({"form": "literal"}, 0),
        ({"rays": 500}, 0),
        ({"views": 3}, 0),
        ({"region": "visible"}, 0),
        ({"min_support": 0.5}, 0),
        ({"usual_gaussians": 100}, 0),
    ],
    ids=str,
)
def test_each_switch_changes_the_model_and_retrains_only_what_it_touches(remembering, base, switch, reused_stages):
    scene, computed = remembering
    assert digest(fit(scene, BRIEF | switch).arrays()) != base
    assert computed[-3:] == [False] * reused_stages + [True] * (3 - reused_stages)


def test_a_model_is_the_same_whether_projections_are_kept_or_not(noisy, base, monkeypatch):
    monkeypatch.setattr(method, "_KEPT_PROJECTIONS", 0)
    assert digest(fit(noisy, BRIEF).arrays()) == base


def test_only_large_scenes_get_more_rays_and_need_support():
    default, paper = PRESETS["default"], PRESETS["paper"]
    assert default.sized_for(200_000) == default
    assert default.sized_for(1_000_000) == default.changed({"rays": 5 * default.rays, "min_support": 0.5})
    assert paper.sized_for(1_000_000) == paper


def test_a_model_is_the_same_whether_its_stages_are_remembered_or_not(noisy, remembering):
    changes = BRIEF | {"clusters.noise": 0.3}
    assert digest(fit(remembering[0], changes).arrays()) == digest(fit(noisy, changes).arrays())
