from types import SimpleNamespace

import numpy as np
import pytest

import bench
from bench.datasets.dataset import LabelledFrame
from bench.protocols.absent import ABSENT_OBJECTS, LERF_3D_ABSENT
from bench.protocols.frames import Answers
from tests.runs.outside import EXAMPLES, TINY

MASK = np.eye(4, dtype=bool)


def truth_of(*texts):
    frames = [LabelledFrame(view, dict.fromkeys(texts, MASK)) for view in "12"]
    return LERF_3D_ABSENT.truth(SimpleNamespace(labelled_frames=lambda scene: frames), "scene")


def test_nothing_is_called_absent_that_shares_a_word_with_a_label():
    asked = LERF_3D_ABSENT.texts(truth_of("Toy Violins", "coffee machine"))
    assert set(ABSENT_OBJECTS) - set(asked) == {"violin", "sewing machine"}


@pytest.mark.parametrize(("selected", "rate", "charged"), [(0, 0, 1), (4, 0.25, 0.8), (16, 1, 0.5)])
def test_a_pixel_in_any_frame_is_a_false_selection(selected, rate, charged):
    truth = truth_of("mug")
    masks = {(frame.view, text): mask for frame in truth for text, mask in frame.masks.items()}
    score = LERF_3D_ABSENT.score(truth, Answers(masks | {("2", text): MASK for text in ABSENT_OBJECTS[:selected]}))
    assert [score.metrics[key] for key in ("miou", "false_selection", "miou_charged")] == [1, rate, charged]
    assert score.counts["empty_masks"] == 0


def test_a_run_keeps_lerf_3d_s_miou_and_its_files_score_the_same(tmp_path):
    plain, absent = (
        bench.run(f"{EXAMPLES / 'average.py'}:Average", "synthetic", settings=TINY, protocol=name, out=tmp_path)
        for name in ("lerf-3d", "lerf-3d-absent")
    )
    assert (absent.metrics["miou"], absent.groups) == (plain.metrics["miou"], plain.groups)
    assert absent.metrics["false_selection"] > 0

    def score(record):
        options = {"protocol": "lerf-3d-absent", "settings": {"data.size": "tiny"}, "out": tmp_path}
        return bench.score("synthetic", predictions=record.folder / "predictions", **options)

    assert score(absent).metrics == absent.metrics
    assert (score(plain).metrics["false_selection"], score(plain).details["scene0"].facts["unanswered"]) == (1, 16)
