"""TreeGaussian through kept blend weights against its literal form: time to the same mIoU, on one thread.

The bar is one point under the mIoU of the default settings. Each form climbs a ladder until it gets there, and its
times are interpolated between the last two rungs. The bar and our rungs are means over seeds. The literal form is too
slow for that. It climbs with one seed, then tries the last rung that it failed with another, and with our views and
region. If that passes it climbs with those too, and its better time counts.

Our feature learning includes all that our stages do to a view. The literal form's is its steps alone. Neither includes
`Sight.of`, which both need, and whose projections we reuse; the times of the whole stage include everything.
Sample scenes need their masks in the stage cache, or take long to make them.
"""

import time
from collections import Counter
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pytest
import torch

import bench
from bench.methods.common.sight import Sight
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

DEFAULT = PRESETS["default"]
SEEDS = (0, 1, 2)
QUICK = {"region": "visible", "rays": 1024}
VIEWS_AT_STEPS = {25: 4, 70: 12, 100: 16, 200: 24}
OUR_LADDER = [(steps, QUICK | {"views": views}) for steps, views in VIEWS_AT_STEPS.items()] + [(300, {"rays": 6144})]
LITERAL_STEPS = (10, 20, 40, 80, 160, 300)
"""Steps are those of a local stage. The global stage takes twice as many, as in the default schedule."""
PATIENCE = 30
"""A form climbs no further after a rung that learned for so many seconds."""


class Rung(NamedTuple):
    miou: float
    steps: float
    views: float
    learning_seconds: float
    stage_seconds: float


class Case:
    def __init__(self, dataset, data, name, protocol, scale, settings, out):
        untrained = {"method.global_stage.steps": 0, "method.local": False, "method.views": 1}
        options = {"protocol": protocol, "settings": settings | untrained, "device": "cpu", "pictures": False}
        record = bench.run("treegs", dataset, data=data, scenes=name, out=out, **options)
        plan, cpu = make_plan("treegs", dataset, data, protocol, "default", scale, settings, 0), torch.device("cpu")
        capture = plan.dataset.capture(name).normalised()
        views = capture.split(plan.settings.hold_out_every)[0].views
        source = Sources(plan.settings, plan.dataset, Cache(), cpu).of(name, views)
        segmented = segment_views(source, views, plan.settings.masks.max_views, plan.settings.embeddings.max_views)
        gaussians = read_gaussians(scene_folder(record.folder, name) / "gaussians.ply", capture.frame)
        self.scene, self.exam = Scene(gaussians, segmented, source.embed_text, cpu), plan.exam(name)
        self.scale, self.views, self.sights = scale, {view.name: view for view in capture.views}, {}

    def warm_up(self):
        """Compiles the kernels."""
        embedded = next(view for view in self.scene.views if view.embedding_entry)
        for form in ("kept", "literal"):
            brief = DEFAULT.changed({"form": form, "global_stage.steps": 1, "local_stage.steps": 1, "cascade": "part"})
            TreeGaussian(brief).fit(replace(self.scene, views=(embedded,)), 0)

    def rung(self, steps, settings, seeds):
        """Only the stages that the scale needs are run."""
        cascade = "whole" if self.scale == "whole" else "whole,part"
        config = DEFAULT.changed(
            settings | {"global_stage.steps": 2 * steps, "local_stage.steps": steps, "cascade": cascade}
        )
        mious, learning, whole = np.transpose([self._trial(config, seed) for seed in seeds])
        rung = Rung(mious.mean(), steps, min(config.views, len(self.scene.views)), learning.mean(), whole.mean())
        figures = ", ".join(f"{name} {value:.4g}" for name, value in rung._asdict().items())
        print(f"\n{config.form}, {config.region}: {figures}, mIoU by seed {mious.round(1)}", end="")
        return rung

    def climb(self, ladder, bar, seeds):
        """Where the ladder reaches the bar; or if it does not, its last rung, whose times are then too low."""
        rungs = []
        for steps, settings in ladder:
            rungs.append(self.rung(steps, settings, seeds))
            if rungs[-1].miou >= bar or rungs[-1].learning_seconds > PATIENCE:
                break
        last = np.array(rungs[-2:] if rungs[-1].miou >= bar else rungs[-1:])
        return Rung(*(np.interp(bar, last[:, 0], column).item() for column in last.T))

    def _trial(self, config, seed):
        """The mIoU, and the seconds of learning and of the whole stage."""
        seconds, sight_of = Counter(), Sight.of

        def remembered_sight(view, *arguments):
            """Made once, to keep this benchmark short, but charged to every trial's stage."""
            if view in self.sights:
                seconds["stage"] += self.sights[view][1]
            else:
                start = time.process_time()
                self.sights[view] = sight_of(view, *arguments), time.process_time() - start
            return self.sights[view][0]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Sight, "of", remembered_sight)
            patch.setattr(stage, "train", timed(stage.train, seconds, "steps"))
            patch.setattr(stage.Stage, "lesson", timed(stage.Stage.lesson, seconds, "tracing"))
            model = timed(TreeGaussian(config).fit, seconds, "stage")(self.scene, seed)
        subject = Subject(model, self.scale, self.scene.gaussians, self.views, self.scene.embed_text)
        score = self.exam.protocol.score(self.exam.truth, self.exam.protocol.predict(subject, self.exam.truth))
        learning = seconds["steps"] + seconds["tracing"] * (config.form == "kept")
        return 100 * score.groups.get(self.scale, score.metrics)["miou"], learning, seconds["stage"]


def timed(function, seconds, name):
    def call(*arguments):
        start = time.process_time()
        result = function(*arguments)
        seconds[name] += time.process_time() - start
        return result

    return call


def literal_ladder(**settings):
    return [(steps, settings | {"form": "literal"}) for steps in LITERAL_STEPS]


def speed_up(benchmark, case):
    with threads(1):
        case.warm_up()
        default = benchmark.pedantic(case.rung, (DEFAULT.local_stage.steps, {}, SEEDS))
        bar = default.miou - 1
        ours = case.climb(OUR_LADDER, bar, SEEDS)
        ours = ours if ours.miou > bar - 1e-6 else default
        plain = case.climb(literal_ladder(), bar, SEEDS[:1])
        literal, like_ours = plain, literal_ladder(region=QUICK["region"], views=int(np.ceil(ours.views)))
        failed = like_ours[max(np.searchsorted(LITERAL_STEPS, plain.steps) - 1, 0)]
        if case.rung(*failed, SEEDS[1:2]).miou >= bar:
            literal = min(plain, case.climb(like_ours, bar, SEEDS[1:2]), key=attrgetter("learning_seconds"))
    report(benchmark, **{f"kept_{name}": value for name, value in ours._asdict().items()})
    report(benchmark, **{f"literal_{name}": value for name, value in literal._asdict().items()})
    learning, whole_stage = literal.learning_seconds / ours.learning_seconds, literal.stage_seconds / ours.stage_seconds
    # Every literal step costs the same, so its time under the default schedule is extrapolated.
    equal_steps = plain.learning_seconds * default.steps / plain.steps / default.learning_seconds
    ratios = {"learning": learning, "stage": whole_stage, "at_equal_steps": equal_steps}
    report(benchmark, bar=bar, **{f"{name}_times_faster": ratio for name, ratio in ratios.items()})
    return learning


@pytest.mark.benchmark(group="TreeGaussian, default schedule")
@pytest.mark.parametrize("scale", ["whole", "part"])
def test_on_exact_masks(benchmark, tmp_path, users_cache, scale):
    case = Case("synthetic", None, "scene0", "lerf-3d-visible", scale, {"priors": "oracle"}, tmp_path)
    assert speed_up(benchmark, case) >= 10


@pytest.mark.benchmark(group="TreeGaussian, default schedule")
def test_on_a_sample_scene(benchmark, tmp_path, users_cache, sample_data):
    case = Case("lerf_ovs", sample_data / "tabletop", "breakfast", "lerf-3d", "whole", {}, tmp_path)
    assert speed_up(benchmark, case) >= 10
