"""Balls on a floor, as Gaussians and exact masks of any number and size. It needs no fit and no photographs."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from scipy.ndimage import find_objects
from scipy.spatial.transform import Rotation

from bench.methods.method import Scene
from bench.metrics.masks import iou
from bench.oracles.priors import OraclePriors
from bench.priors.source import SegmentedView
from bench.protocols.subject import Subject
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.scene.view import View

GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
FLOOR_RADIUS, TABLE_RADIUS, SMALL_RADIUS = 1.2, 0.55, 0.012
LEAST_GAUSSIANS = 100
PIECES = (1, 2, 4)
"""A ball is one whole, two halves and four quarters."""


@dataclass(frozen=True)
class Balls:
    """Object 0 is the floor. Every fourth ball is small: 0.05% of an image, from the usual distance."""

    gaussians: int
    views: int
    width: int
    height: int
    balls: int = 32

    @cached_property
    def radii(self):
        usual = 0.35 * TABLE_RADIUS * (3 / self.balls) ** 0.5 * np.random.default_rng(0).uniform(0.7, 1.2, self.balls)
        return np.where(np.arange(self.balls) % 4 == 2, SMALL_RADIUS, usual)

    @cached_property
    def centres(self):
        return np.column_stack([TABLE_RADIUS * _disc(self.balls), self.radii])

    @cached_property
    def areas(self):
        return np.pi * np.append(FLOOR_RADIUS**2, 4 * self.radii**2)

    @cached_property
    def owners(self):
        """Each Gaussian's object."""
        counts = (self.gaussians * self.areas / self.areas.sum()).astype(int).clip(min=LEAST_GAUSSIANS)
        counts[0] += self.gaussians - counts.sum()
        return np.arange(len(counts)).repeat(counts)

    def scene(self, cache, device):
        return Scene(self._splats(), tuple(self._view(cache, n) for n in range(self.views)), _embed, device)

    def ious(self, scene, model):
        """Of what each ball's name selects with its own Gaussians, both drawn alone from one side as `lerf-3d` does."""
        subject, camera = Subject(model, "whole", scene.gaussians.to(scene.device), {}, _embed), self._camera(0, 1.5)
        chosen = (model.select_by_text(subject.query(f"{n} 0 0"), "whole") for n in range(1, self.balls + 1))
        pairs = ((selection, self.owners == number) for number, selection in enumerate(chosen, 1))
        return np.array([iou(*(subject.alpha_alone(own, camera) > 0.7 for own in pair)) for pair in pairs])

    def _splats(self):
        """Flat and half transparent, so that a pixel blends about as many as in a fitted scene."""
        rng, counts = np.random.default_rng(0), np.bincount(self.owners)
        normals = [np.tile((0.0, 0, 1), (counts[0], 1)), *map(_sphere, counts[1:])]
        floor = np.pad(FLOOR_RADIUS * rng.permutation(_disc(counts[0])), ((0, 0), (0, 1)))
        points = [floor, *(c + r * n for c, r, n in zip(self.centres, self.radii, normals[1:], strict=True))]
        spacing = np.sqrt(self.areas / counts)[self.owners, None]
        x, y, z = np.vstack(normals).T
        fields = (
            np.vstack(points) + 0.2 * spacing * rng.normal(size=(self.gaussians, 3)),
            np.log(spacing * (1, 1, 0.3)) + 0.25 * rng.normal(size=(self.gaussians, 3)),
            np.column_stack([1 + z, -y, x, 0 * z]),
            rng.normal(0, 1, self.gaussians),
            np.zeros((self.gaussians, 16, 3), np.float32),
        )
        return Gaussians(*(torch.tensor(field, dtype=torch.float32) for field in fields))

    def _camera(self, turn, distance):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("zx", [turn, np.radians(138 + 10 * np.sin(3 * turn))]).as_matrix()
        pose[2, 3] = distance
        return Camera(self.width, self.height, *[0.87 * self.width] * 2, self.width / 2, self.height / 2, pose)

    def _view(self, cache, number):
        camera = self._camera(2 * np.pi * number / self.views, 1)
        masks = cache.entry("masks", (self, number), partial(self._masks, camera))
        embeddings = cache.entry("embeddings", masks.key, lambda: {"embeddings": self._embeddings})
        return SegmentedView(View(f"{number}", camera, None), masks, embeddings)

    @cached_property
    def _embeddings(self):
        masks = (
            (n, level, piece) for level in range(3) for n in range(self.balls + 1) for piece in range(PIECES[level])
        )
        return np.array([_embed(f"{n} {level} {piece}") for n, level, piece in masks])

    def _masks(self, camera):
        """By casting rays at the true shapes. Every piece has a mask, which is empty where it is not seen."""
        objects, quarters = self._seen(camera)
        firsts = (self.balls + 1) * (np.cumsum(PIECES) - PIECES)
        levels = [first + n * objects + quarters * n // 4 for first, n in zip(firsts.tolist(), PIECES, strict=True)]
        labels = np.where(objects < 0, -1, levels).astype(np.int16)
        bits = np.zeros((len(self._embeddings), self.height, -(-self.width // 8)), np.uint8)
        for level in labels:
            for mask, box in enumerate(find_objects(level + 1)):
                if box:
                    bits[mask, box[0]] = np.packbits(level[box[0]] == mask, axis=1)
        return {"labels": labels, "bits": bits}

    def _seen(self, camera):
        """The object in each pixel, or -1, and which quarter of a ball."""
        rays = np.tensordot(camera.rotation.T, self._directions(camera), 1).astype(np.float32)
        depths = -camera.position[2].item() / rays[2]
        x, y = (camera.position[axis].item() + depths * rays[axis] for axis in (0, 1))
        objects = (x * x + y * y < FLOOR_RADIUS**2).astype(np.int16) - 1
        quarters = np.zeros_like(objects)
        pixels, distances, _ = camera.project(self.centres)
        for ball, (centre, radius) in enumerate(zip(self.centres - camera.position, self.radii, strict=True)):
            reach = 2 * camera.fx * radius / distances[ball]
            box = tuple(slice(max(0, int(at - reach)), max(0, int(at + reach) + 1)) for at in pixels[ball, ::-1])
            own = rays[:, *box].transpose(1, 2, 0)
            squared, along = np.square(own).sum(axis=2), own @ centre
            inside = along**2 - squared * (centre @ centre - radius**2)
            depth = (along - np.sqrt(inside.clip(min=0))) / squared
            hit = (inside > 0) & (depth < depths[box])
            offsets = depth[hit, None] * own[hit] - centre
            depths[box][hit], objects[box][hit] = depth[hit], ball + 1
            quarters[box][hit] = (offsets[:, :2] > 0) @ (2, 1)
        return objects, quarters

    def _directions(self, camera):
        y, x = np.ogrid[0.5 : self.height, 0.5 : self.width]
        return np.array(np.broadcast_arrays((x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy, 1))


_embed = OraclePriors.embed_text


def _disc(count):
    turns = GOLDEN_ANGLE * np.arange(count)
    return np.sqrt((np.arange(count) + 0.5) / count)[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])


def _sphere(count):
    turns, z = GOLDEN_ANGLE * np.arange(count), 1 - (2 * np.arange(count) + 1) / count
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turns), np.sqrt(1 - z * z) * np.sin(turns), z])
