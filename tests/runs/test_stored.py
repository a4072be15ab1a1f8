"""Run folders that released versions wrote. They are never regenerated."""

from pathlib import Path

import numpy as np
import pytest

import bench
from bench.reports.terminal import summary

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_a_stored_run_opens_and_answers_as_it_did(folder, tmp_path):
    record, scene = bench.load_record(folder), bench.SavedScene(folder, "scene0")
    assert summary(record).renderables
    options = {"predictions": folder / "predictions", "protocol": record.protocol, "out": tmp_path}
    assert bench.score("synthetic", settings={"data.size": "tiny"}, **options).metrics == record.metrics
    assert np.flatnonzero(scene.select("mug")).tolist() == np.loadtxt(folder / "mug.txt").tolist()
