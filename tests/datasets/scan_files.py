"""Writers of the files that scans come in, made from the formats' descriptions."""

import io
import json
import struct
import zlib

import numpy as np
import PIL.Image
from plyfile import PlyData, PlyElement
from scipy.spatial.transform import Rotation

WIDTH, HEIGHT = 32, 24
INTRINSICS = np.array([[30, 0, 15.5, 0], [0, 31, 11.5, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
POSITIONS = np.arange(24.0).reshape(8, 3)
COLOURS = (POSITIONS * 10).astype(np.uint8)
LOST = np.full((4, 4), -np.inf)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def rows(matrix):
    return "".join(" ".join(f"{value:f}" for value in row) + "\n" for row in matrix)


def image(shade, format_="JPEG", size=(WIDTH, HEIGHT)):
    encoded = io.BytesIO()
    PIL.Image.new("RGB", size, (shade, 0, 0)).save(encoded, format_)
    return encoded.getvalue()


def walk(frames, step=0.2):
    """Camera-to-world poses of a camera that moves `step` metres a frame and turns."""
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(np.outer(1 + np.arange(frames), [0.01, 0.02, 0.03])).as_matrix()
    poses[:, :3, 3] = [[1 + step * frame, 2, 3] for frame in range(frames)]
    return poses


def write_mesh(path, labels=None):
    fields = [(axis, "f4") for axis in "xyz"] + [(name, "u1") for name in ("red", "green", "blue")]
    columns = [*POSITIONS.T, *COLOURS.T]
    if labels is not None:
        fields, columns = [*fields, ("label", "u2")], [*columns, labels]
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)])
    vertices = np.rec.fromarrays(columns, dtype=fields)
    path.parent.mkdir(parents=True, exist_ok=True)
    PlyData([PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")]).write(path)


def write_objects(segments_file, objects_file, segments, objects):
    groups = [{"id": i, "objectId": i, "label": label, "segments": ids} for i, (label, ids) in enumerate(objects)]
    write(segments_file, json.dumps({"segIndices": segments}))
    write(objects_file, json.dumps({"segGroups": groups}))


def write_processed(folder, **labels):
    folder.mkdir(parents=True)
    for name, array in {"coord": POSITIONS.astype(np.float32), "color": COLOURS, **labels}.items():
        np.save(folder / f"{name}.npy", array)


def sens(poses, frames=None):
    """A recording whose n-th frame has the shade 5n."""
    matrices = np.array([INTRINSICS, np.eye(4), 2 * INTRINSICS, np.eye(4)], "<f4")
    parts = [struct.pack("<IQ", 4, 6), b"sensor", matrices.tobytes()]
    parts.append(struct.pack("<2i4IfQ", 2, 1, WIDTH, HEIGHT, 4, 3, 1000, frames or len(poses)))
    for index, pose in enumerate(poses):
        colour, depth = image(5 * index), zlib.compress(bytes(24))
        parts += [pose.astype("<f4").tobytes(), struct.pack("<4Q", 0, 0, len(colour), len(depth)), colour, depth]
    return b"".join([*parts, bytes(8)])
