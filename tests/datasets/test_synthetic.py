import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.config import SCALES
from bench.datasets.dataset import HasLabelledFrames, HasPointTruth, HasSegments
from bench.datasets.synthetic import photo, solids
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.datasets.synthetic.tracer import FLOOR, trace
from bench.errors import InputError

seeds = st.integers(0, 2**32)


def tiny(**settings):
    return Synthetic(SyntheticConfig(size="tiny", **settings))


@pytest.mark.parametrize(
    ("size", "views", "shape", "points", "toys", "labelled"),
    [("tiny", 12, (96, 128, 3), 2_000, 4, 2), ("default", 24, (288, 384, 3), 10_000, 7, 4)],
)
def test_sizes(size, views, shape, points, toys, labelled):
    dataset = Synthetic(SyntheticConfig(size=size))
    capture, frames = dataset.capture("scene0"), dataset.labelled_frames("scene0")
    assert all(isinstance(dataset, kind) for kind in (HasLabelledFrames, HasSegments, HasPointTruth))
    assert [view.name for view in capture.views] == [f"frame_{n:05}" for n in range(1, views + 1)]
    assert capture.views[0].image().shape == shape
    assert len(capture.points) == points
    assert len(frames) == labelled
    assert {frame.view for frame in frames} & {view.name for view in capture.split(8)[1]}
    assert all(list(frame.kinds.values()).count("whole") == toys for frame in frames)
    assert 0.5 < (dataset.point_truth("scene0").classes > 0).mean() < 0.9


def test_a_scene_depends_only_on_its_seed_and_name():
    first, second = tiny(seed=3), tiny(seed=3, scenes=2)
    second.capture("scene1")
    second.labelled_frames("scene0")
    a, b = first.capture("scene0"), second.capture("scene0")
    assert a.fingerprint() == b.fingerprint()
    assert all(np.array_equal(u.image(), v.image()) for u, v in zip(a.views, b.views, strict=True))


def test_seeds_and_scenes_differ_but_share_classes():
    scenes = [(tiny(seed=seed, scenes=2), name) for seed in (0, 1) for name in ("scene0", "scene1")]
    views = [dataset.capture(name).views[0] for dataset, name in scenes]
    assert len({view.image().tobytes() for view in views}) == len({view.photo.fingerprint() for view in views}) == 4
    assert len({dataset.point_truth(name).class_names for dataset, name in scenes}) == 1


def test_a_fingerprint_follows_the_renderer_without_running_it(monkeypatch):
    capture = tiny().capture("scene0")
    monkeypatch.delattr(photo, "trace")
    before = capture.fingerprint()
    monkeypatch.setattr(photo, "RENDERER_VERSION", photo.RENDERER_VERSION + 1)
    assert capture.fingerprint() != before


def test_writing_on_an_image_leaves_the_kept_one_alone():
    kept = tiny().capture("scene0").views[0].photo
    kept.read().fill(0)
    assert kept.read().any()


@given(seeds)
def test_levels_nest_over_all_views(seed):
    dataset = tiny(seed=seed)
    segments = [dataset.segments("scene0", view.name) for view in dataset.capture("scene0").views[::3]]
    (names,) = {segment.names for segment in segments}
    labels = np.hstack([segment.labels.reshape(3, -1) for segment in segments])
    assert labels.min() == 0
    for parents, children in (labels[:2], labels[1:]):
        for child in np.unique(children):
            (parent,) = np.unique(parents[children == child])
            assert parent != child or (children[parents == parent] == child).all()
    legs = {names[label] for label in np.unique(labels[2][labels[1] == names.index("chair legs")])}
    assert len(legs) > 1


def test_labelled_frames_are_cut_from_the_segments():
    dataset = Synthetic()
    for frame in dataset.labelled_frames("scene0"):
        segments = dataset.segments("scene0", frame.view)
        assert frame.masks.keys() == frame.kinds.keys() == frame.boxes.keys()
        assert (frame.kinds["mug"], frame.kinds["chair legs"]) == ("whole", "part")
        assert not {"floor", "mug body"} & frame.masks.keys()
        for query, mask in frame.masks.items():
            assert np.array_equal(
                mask, segments.labels[SCALES.index(frame.kinds[query])] == segments.names.index(query)
            )
            x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
            assert frame.boxes[query].tolist() == [[x, y, x + width - 1, y + height - 1]]


@given(seeds)
def test_visible_points_project_onto_their_own_label_and_colour(seed):
    dataset = tiny(seed=seed)
    capture, truth = dataset.capture("scene0"), dataset.point_truth("scene0")
    assert len(set(zip(truth.classes, truth.instances, strict=True))) == len(set(truth.instances)) == 5
    view = capture.views[seed % len(capture.views)]
    pixels, _, inside = view.camera.project(capture.points.positions)
    _, surface, _ = view.photo.sample(pixels[inside])
    visible = np.flatnonzero(inside)[np.linalg.norm(surface - capture.points.positions[inside], axis=1) < 1e-3]
    assert len(visible) > len(pixels) / 3

    x, y = pixels[visible].astype(int).T
    segments = dataset.segments("scene0", view.name)
    drawn = np.array(segments.names)[segments.labels[0, y, x]]
    # A point within half a pixel of an outline may fall on the other side of it.
    assert (drawn == np.array(truth.class_names)[truth.classes[visible]]).mean() > 0.94
    assert np.median(np.abs(view.image()[y, x].astype(int) - capture.points.colours[visible])) <= 1


def test_truth_is_that_of_pixel_centres_and_colour_that_of_whole_pixels():
    view = tiny().capture("scene0").views[0]
    camera, world = view.camera, view.photo.world
    centres = np.array([(x + 0.5, y + 0.5) for y in range(camera.height) for x in range(camera.width)])
    hits = trace(world.solids, camera.position, camera.rays(centres))
    assert np.array_equal(view.photo.labels().reshape(3, -1), world.labels[:, hits.solids])

    finer = photo.TracedPhoto(world, camera.resized(4 * camera.width, 4 * camera.height)).read()
    reference = finer.reshape(camera.height, 4, camera.width, 4, 3).mean(axis=(1, 3))
    assert np.sqrt(np.mean((view.image() - reference) ** 2)) < 2


@given(seeds)
def test_the_tracer_agrees_with_the_closed_form_for_an_ellipsoid(seed):
    rng = np.random.default_rng(seed)
    radii = rng.uniform(0.2, 0.6, 3)
    solid = solids.ellipsoid((1, 1, 1), (0, 0, 1), tuple(radii)).tipped(rng.uniform(0, 180))
    solid = solid.placed(rng.uniform(0, 1, 3), rng.uniform(0, 6))
    origin = np.array([3.0, 2.0, 5.0])
    rays = solid.centre + rng.uniform(-0.6, 0.6, (500, 3)) - origin
    hits = trace(solids.packed([solid]), origin, rays)

    start, step = (origin - solid.centre) @ solid.axes.T / radii, rays @ solid.axes.T / radii
    closest = -(step @ start) / (step**2).sum(axis=1)
    clearance = np.linalg.norm(start + closest[:, None] * step, axis=1)
    hit, missed = clearance < 0.98, clearance > 1.01
    lengths = closest[hit] - np.sqrt(1 - clearance[hit] ** 2) / np.linalg.norm(step[hit], axis=1)
    assert np.allclose(hits.positions[hit], origin + lengths[:, None] * rays[hit], atol=3e-3)
    assert (hits.solids[hit] == 0).all()
    assert (hits.solids[missed] == FLOOR).all()
    assert np.allclose(hits.positions[missed, 2], 0)


@pytest.mark.parametrize(
    ("solid", "heights"),
    [
        (solids.box((1, 1, 1), (0, 0, 0.5), (0.3, 0.3, 0.5), rounding=0.1), [1.1, 1.1, 0]),
        (solids.cone((1, 1, 1), (0, 1), (0.45, 0.15), rounding=0.001), [1, 0.5, 0]),
        (solids.ring((1, 1, 1), (0, 0, 0.5), 0.3, 0.2), [0, 0.6, 0]),
    ],
)
def test_heights_of_shapes_from_above(solid, heights):
    down = np.array([[0.0, 0.0, -1.0]])
    found = [trace(solids.packed([solid]), np.array([x, 0, 5.0]), down).positions[0, 2] for x in (0, 0.3, 0.5)]
    assert found == pytest.approx(heights, abs=0.005)


def test_mistakes_are_named():
    with pytest.raises(InputError, match="Did you mean 'scene0'"):
        tiny().capture("scene_0")
    with pytest.raises(InputError, match="Unknown view 'frame_1'"):
        tiny().segments("scene0", "frame_1")
    for key, value in [("scenes", "0"), ("seed", "-1"), ("size", "huge")]:
        with pytest.raises(InputError, match=f"Bad setting {key}={value}"):
            SyntheticConfig().changed({key: value})
