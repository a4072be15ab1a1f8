"""Version 1 had a setting, `vote_doubt`, that its stored runs still name."""

import pytest

import bench
from bench.errors import InputError
from bench.runs.plan import make_plan
from bench.studies.library import Library
from tests.studies.fabricated import arm_of, record_of


def test_a_stored_run_may_name_it_but_a_new_one_may_not(tmp_path):
    settings = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 30}
    record = bench.run("treelift", "synthetic", settings=settings, out=tmp_path, pictures=False)
    record.config["method.vote_doubt"] = 0.1
    assert bench.SavedScene(record, "scene0").select("mug").any()
    with pytest.raises(InputError, match="vote_doubt"):
        make_plan("treelift", "synthetic", None, None, "default", "whole", {"method.vote_doubt": 0.1}, 0)


@pytest.mark.parametrize(("value", "fills"), [(0.1, True), (0, False)])
def test_a_record_fills_its_cell_unless_it_changed_the_setting(value, fills):
    arm = arm_of("treelift", "full", "all")
    record = record_of(arm, {"scene": [0.5]}, config={**arm.defaults, "method.vote_doubt": value})
    assert bool(Library([record]).of(arm)) == fills
