from dataclasses import replace

import numpy as np
import pytest

import bench
from bench.config import SCALES
from bench.methods.treelift import method
from bench.runs.memory import Memory
from bench.store.cache import Cache


@pytest.mark.parametrize("masked", [(True, True, True), (True, False, True)])
def test_a_stored_model_answers_every_query(wall, fit, masked):
    model = fit("treelift", {}, wall.seen(masked))
    assert np.array_equal(model.select_by_text(wall.query("thing 2"), "whole"), wall.wholes == 2)
    assert np.array_equal(model.select_by_text(wall.query("part 5"), "whole"), wall.parts == 5)
    assert np.array_equal(model.select_by_click(wall.click(1, 1), "part"), wall.parts == 0)
    assert np.mean(model.label_points([wall.query(f"part {i}") for i in range(8)], "part") == wall.parts) > 0.95
    rows, table = model.language("whole")
    assert table[rows[0]] @ wall.query("thing 0").embedding > 0.98
    assert sorted(model.groups("whole").sum(axis=1)) == [32] * 8 + [64] * 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("masked", [(False, False, False), (False, True, False)])
def test_with_nothing_to_link_nothing_is_selected(wall, fit, masked):
    model = fit("treelift", {}, wall.seen(masked))
    for scale in SCALES:
        assert not model.select_by_text(wall.query("thing 2"), scale).any()
        assert not model.select_by_click(wall.click(1, 1), scale).any()
        assert set(model.label_points([wall.query("thing 2")], scale)) == {-1}


def test_settings_of_queries_need_no_new_fit(wall, fit, tmp_path, monkeypatch):
    grown, grow_tree, memory = [], method.grow_tree, Memory(Cache(tmp_path), "wall", [[]])
    monkeypatch.setattr(method, "grow_tree", lambda *given: grown.append(1) or grow_tree(*given))
    scene = replace(wall.scene, remember=memory.remember)
    fit("treelift", {}, scene)
    silent = fit("treelift", {"naming.min_score": 1e6, "naming.centring": 0, "naming.instances": False}, scene)
    assert len(grown) == 1
    assert not silent.select_by_text(wall.query("thing 2"), "whole").any()
    fit("treelift", {"naming.shrinkage": 0}, scene)
    assert len(grown) == 2


def test_a_run_outvotes_faulty_masks(tmp_path):
    faults = {"oracle.over_segmentation": 0.2, "oracle.under_segmentation": 0.2}
    settings = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 300} | faults
    record = bench.run("treelift", "synthetic", settings=settings, out=tmp_path)
    assert record.groups["whole"]["miou"] > 0.85
    assert record.groups["part"]["miou"] > 0.6
    saved = bench.SavedScene(record.folder, "scene0")
    assert 0 < saved.select("mug handle").sum() < saved.select("mug").sum() / 2
