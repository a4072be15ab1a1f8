from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from bench.nets.training.augment import augmented, cropped, recoloured
from bench.nets.training.batches import Batches
from bench.nets.training.cloud import Cloud
from bench.nets.training.config import AugmentationConfig, TrainingConfig
from bench.nets.training.features import Features
from bench.nets.training.limits import chosen_scans, with_few_labels
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.harmonics import harmonics_in_torch
from bench.splat.render import render

RIGID = AugmentationConfig(
    dropout=0, tilt=60, scale=0.3, jitter=0, elastic=0, contrast=0, colour_shift=0, colour_noise=0
)


def random_cloud(count=60, degree=3, scales=3, seed=0):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(count, rng).as_matrix()
    columns = (
        rng.uniform(-0.5, 0.5, (count, 3)),
        rng.random((count, 3)),
        axes[..., 2],
        axes,
        rng.uniform(-3.5, -2, (count, scales)),
        rng.normal(0, 0.4, (count, (degree + 1) ** 2, 3)),
    )
    return Cloud(*(column.astype(np.float32) for column in columns), classes=np.arange(count))


def picture(cloud, pose):
    rotations = Rotation.from_matrix(cloud.axes * np.linalg.det(cloud.axes)[:, None, None]).as_quat(scalar_first=True)
    columns = cloud.positions, cloud.log_scales, rotations, np.ones(len(cloud)), cloud.sh
    gaussians = Gaussians(*(torch.tensor(column, dtype=torch.float32) for column in columns))
    return render(gaussians, Camera(48, 32, 60, 60, 24, 16, pose)).image.numpy()


@pytest.mark.parametrize(("degree", "scales"), [(0, 3), (1, 2), (2, 3), (3, 3), (3, 2)])
def test_an_augmented_scene_looks_the_same_from_the_moved_camera(degree, scales):
    cloud, pose = random_cloud(degree=degree, scales=scales), np.eye(4)
    pose[2, 3] = 2
    before, mirrorings = picture(cloud, pose), set()
    assert before.std() > 0.1
    for seed in range(8):
        after = augmented(cloud, RIGID, np.random.default_rng(seed))
        # The motion is read off the positions alone, so that all else is checked against them.
        back = np.eye(4)
        back[:3] = np.linalg.lstsq(np.c_[after.positions, np.ones(len(cloud))], cloud.positions)[0].T
        shrink = np.cbrt(np.linalg.det(back))
        is_mirrored = shrink < 0
        # A camera is right-handed, so in a mirrored world it sees the picture from right to left.
        image = picture(after, np.diag([*np.array([np.sign(shrink), 1, 1]) / abs(shrink), 1]) @ pose @ back)
        np.testing.assert_allclose(image[..., ::-1] if is_mirrored else image, before, atol=5e-3)
        np.testing.assert_allclose(after.normals @ back[:3, :3].T / abs(shrink), cloud.normals, atol=1e-5)
        mirrorings.add(is_mirrored)
    assert mirrorings == {False, True}


def test_harmonics_change_colour_with_the_points():
    cloud, gain, offset = random_cloud(), np.array([1.5, 1, 0.7]), np.random.default_rng(1).normal(0, 0.1, (60, 3))
    after = recoloured(cloud, gain, offset)
    old, new = (harmonics_in_torch(torch.tensor(c.sh), torch.tensor(c.positions)).numpy() + 0.5 for c in (cloud, after))
    np.testing.assert_allclose(new, old * gain + offset, atol=1e-5)
    np.testing.assert_allclose(after.colours, (cloud.colours * gain + offset).clip(0, 1), atol=1e-6)


@given(st.integers(0, 999), st.integers(1, 50))
def test_the_full_recipe_keeps_a_cloud_valid_and_its_source_untouched(seed, count):
    cloud = random_cloud(count)
    after = augmented(cloud, AugmentationConfig(contrast=0.5), np.random.default_rng(seed))
    np.testing.assert_equal(cloud.arrays(), random_cloud(count).arrays())
    assert len(after) >= 0.8 * count
    assert all(np.isfinite(array).all() for array in after.arrays().values())
    assert {array.dtype for array in replace(after, classes=None).arrays().values()} == {np.dtype("float32")}
    assert 0 <= after.colours.min() <= after.colours.max() <= 1


def test_elastic_distortion_moves_neighbours_together():
    line = np.linspace((0, 0, 0), (4, 4, 2), 600, dtype=np.float32)
    cloud, still = replace(random_cloud(600), positions=line), RIGID.changed({"tilt": 0})
    plain, warped = (augmented(cloud, still.changed({"elastic": e}), np.random.default_rng(0)) for e in (0, 1))
    shifts = warped.positions - plain.positions
    assert 0.03 < shifts.std() < 0.4
    assert abs(np.diff(shifts, axis=0)).max() < 0.02


def test_a_crop_is_a_ball():
    kept = cropped(np.arange(100.0)[:, None] * (1, 0, 0), 11, np.random.default_rng(0))
    assert kept.tolist() == list(range(kept[0], kept[0] + 11))


def batches(clouds, mix=0, **training):
    config = TrainingConfig(augmentation=AugmentationConfig(mix=mix, dropout=1), **training)
    return Batches([lambda cloud=cloud: cloud for cloud in clouds], Features(normal=True), 0.2, config, 0)


def test_mix3d_lays_pairs_over_each_other_and_changes_nothing_else():
    clouds = [random_cloud(300, seed=seed) for seed in range(3)]
    (apart,), (mixed,) = (batches(clouds, mix, batch=3, shards=1).shards_at(0) for mix in (0, 1))
    assert apart.voxels.batch.unique().tolist() == [0, 1, 2]
    assert len(torch.cat([apart.voxels.batch[:, None], apart.voxels.grid], 1).unique(dim=0)) == len(apart.voxels)
    torch.testing.assert_close(vars(mixed.voxels), vars(apart.voxels) | {"batch": apart.voxels.batch // 2})
    assert torch.equal(mixed.classes, apart.classes)
    (objects,) = batches([replace(c, instances=c.classes) for c in clouds], 1, batch=3, shards=1).shards_at(0)
    assert torch.equal(objects.voxels.batch, apart.voxels.batch)


def test_an_epoch_meets_each_scan_once():
    source = batches([replace(random_cloud(), classes=np.full(60, i)) for i in range(6)], batch=4, shards=4, epochs=2)
    met = [int(shard.classes[0]) for step in range(source.steps) for shard in source.shards_at(step)]
    assert sorted(met[:6]) == sorted(met[6:]) == list(range(6))
    assert met[:6] != met[6:]


def test_scarce_labels_survive_dropout_and_sampling():
    cloud = random_cloud(2000)
    cloud.positions[:3] = np.eye(3) / 2
    source = batches([replace(cloud, classes=np.where(cloud.classes < 3, cloud.classes, -1))], batch=8, shards=8)
    assert all(shard.classes.unique().tolist() == [-1, 0, 1, 2] for shard in source.shards_at(0))


def test_limited_subsets_are_nested_and_seeded():
    assert [len(chosen_scans(1201, share, 0)) for share in (1e-6, 0.01, 0.2, 1)] == [1, 12, 240, 1201]
    assert set(chosen_scans(100, 0.05, 0)) < set(chosen_scans(100, 0.2, 0)) != set(chosen_scans(100, 0.2, 1))
    classes = np.arange(500) % 5 - 1
    few, more = (with_few_labels(classes, kept, 0, 0) for kept in (20, 50))
    assert ((few >= 0).sum(), (more >= 0).sum()) == (20, 50)
    assert (few[few >= 0] == more[few >= 0]).all()
    assert (more[more >= 0] == classes[more >= 0]).all()
