"""TreeGaussian through kept blend weights against its literal form: time to the same mIoU, on one thread.

The bar is one point under the mIoU of the default settings. Each form climbs a ladder of steps until it gets there,
and its times are interpolated between the last two rungs. Ours climbs with a quarter of the default rays, and if that
never reaches the bar, is timed at its defaults. Our feature learning includes all of our tracing; the literal form's is
its steps alone, though its whole stage also rasterises each view once to weigh the Gaussians for clustering.
Sample scenes need their masks in the stage cache, or take long to make them.
"""

import time
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch

import bench
from bench.methods.method import Scene
from bench.methods.treegs import stage
from bench.methods.treegs.config import PRESETS
from bench.methods.treegs.method import TreeGaussian
from bench.priors.source import segment_views
from bench.protocols.subject import Subject
from bench.runs.plan import make_plan
from bench.runs.record import scene_folder
from bench.runs.sources import Sources
from bench.scene.gaussians_ply import read_gaussians
from bench.store.cache import Cache
from benchmarks.timing import report, threads

LOCAL_STEPS = (10, 20, 40, 80, 160, 300)
"""The global stage takes twice as many, as in the default schedule, which is the last rung."""
RAYS = PRESETS["default"].rays
PATIENCE = 30
"""A form climbs no further after a rung that learned for so many seconds."""
TOO_BRIEF = pytest.mark.xfail(
    reason="two passes over the views reach the bar, which is too few to repay tracing tenfold", raises=AssertionError
)


class Rung(NamedTuple):
    miou: float
    steps: float
    learning_seconds: float
    stage_seconds: float


class Case:
    def __init__(self, dataset, data, name, protocol, scale, settings, out):
        options = {"protocol": protocol, "settings": settings, "device": "cpu", "pictures": False}
        record = bench.run("treegs", dataset, data=data, scenes=name, out=out, **options)
        plan, cpu = make_plan("treegs", dataset, data, protocol, "default", scale, settings, 0), torch.device("cpu")
        capture = plan.dataset.capture(name).normalised()
        views = capture.split(plan.settings.hold_out_every)[0].views
        source = Sources(plan.settings, plan.dataset, Cache(), cpu).of(name, views)
        segmented = segment_views(source, views, plan.settings.masks.max_views, plan.settings.embeddings.max_views)
        gaussians = read_gaussians(scene_folder(record.folder, name) / "gaussians.ply", capture.frame)
        self.scene, self.exam = Scene(gaussians, segmented, source.embed_text, cpu), plan.exam(name)
        self.scale, self.views = scale, {view.name: view for view in capture.views}

    def rung(self, form, steps, rays=RAYS // 4):
        """Only the stages that the scale needs are run."""
        cascade = "whole" if self.scale == "whole" else "whole,part"
        changes = {"form": form, "global_stage.steps": 2 * steps, "local_stage.steps": steps, "cascade": cascade}
        method, seconds = TreeGaussian(PRESETS["default"].changed(changes | {"rays": rays})), Counter()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(stage, "train", timed(stage.train, seconds, "steps"))
            patch.setattr(stage.Stage, "lesson", timed(stage.Stage.lesson, seconds, "tracing"))
            model = timed(method.fit, seconds, "stage")(self.scene, 0)
        subject = Subject(model, self.scale, self.scene.gaussians, self.views, self.scene.embed_text)
        score = self.exam.protocol.score(self.exam.truth, self.exam.protocol.predict(subject, self.exam.truth))
        learning = seconds["steps"] + seconds["tracing"] * (form == "kept")
        rung = Rung(100 * score.groups.get(self.scale, score.metrics)["miou"], steps, learning, seconds["stage"])
        print(f"\n{form}: " + ", ".join(f"{name} {value:.4g}" for name, value in rung._asdict().items()), end="")
        return rung

    def climb(self, form, bar):
        """Where the form reaches the bar; or if it does not, its last rung, whose times are then too low."""
        rungs = []
        for steps in LOCAL_STEPS:
            rungs.append(self.rung(form, steps))
            if rungs[-1].miou >= bar or rungs[-1].learning_seconds > PATIENCE:
                break
        last = np.array(rungs[-2:] if rungs[-1].miou >= bar else rungs[-1:])
        return Rung(*(np.interp(bar, last[:, 0], column).item() for column in last.T))


def timed(function, seconds, name):
    def call(*arguments):
        start = time.process_time()
        result = function(*arguments)
        seconds[name] += time.process_time() - start
        return result

    return call


def speed_up(benchmark, case):
    with threads(1):
        brief = {"form": "literal", "global_stage.steps": 1, "local": False}
        one_view = replace(case.scene, views=case.scene.views[:1])
        TreeGaussian(PRESETS["default"].changed(brief)).fit(one_view, 0)  # Compiles its kernels.
        default = benchmark.pedantic(case.rung, ("kept", LOCAL_STEPS[-1], RAYS))
        bar = default.miou - 1
        ours, literal = case.climb("kept", bar), case.climb("literal", bar)
    ours = ours if ours.miou > bar - 1e-6 else default
    learning, whole_stage = np.divide(literal[2:], ours[2:]).tolist()
    report(benchmark, **{f"kept_{name}": value for name, value in ours._asdict().items()})
    report(benchmark, **{f"literal_{name}": value for name, value in literal._asdict().items()})
    report(benchmark, bar=bar, learning_times_faster=learning, stage_times_faster=whole_stage)
    return learning


@pytest.mark.benchmark(group="TreeGaussian, default schedule")
@pytest.mark.parametrize("scale", [pytest.param("whole", marks=TOO_BRIEF), "part"])
def test_on_exact_masks(benchmark, tmp_path, users_cache, scale):
    case = Case("synthetic", None, "scene0", "lerf-3d-visible", scale, {"priors": "oracle"}, tmp_path)
    assert speed_up(benchmark, case) >= 10


@pytest.mark.benchmark(group="TreeGaussian, default schedule")
def test_on_a_sample_scene(benchmark, tmp_path, users_cache, sample_data):
    case = Case("lerf_ovs", sample_data / "tabletop", "breakfast", "lerf-3d", "whole", {}, tmp_path)
    assert speed_up(benchmark, case) >= 10
