"""However a file is damaged, reading it gives a result or an InputError."""

import random
import re
from contextlib import suppress
from functools import partial

import pytest
import torch

from bench.errors import InputError
from bench.nets.checkpoints import load_pointcept
from bench.scene.gaussians import Gaussians
from bench.scene.gaussians_ply import read_gaussians, write_gaussians
from tests.inputs.samples import Sample, write_samples
from tests.scene.splat_files import write_compressed, write_splat

NUMBERS = [b"0", b"-1", b"0.5", b"256", b"4294967297", b"9" * 30, b"9" * 400, b"1e308", b"1e-320", b"NaN", b"Infinity"]
WORDS = [b"", b"null", b"true", b"[]", b"{}", b'""', b"list", b"double", b"char", b"..", b"\\u0000", "٣".encode()]
BYTES = [b"\0" * 4, b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"\0\0\x80\x7f", b"\n", b'"', b"("]


def damaged(data, generator):
    for _ in range(generator.choice([1, 1, 1, 2, 5])):
        start = generator.randrange(len(data) + 1)
        noise = generator.choice([*BYTES, *[generator.randbytes(1)] * len(BYTES)])
        kind = generator.choice(["overwrite", "overwrite", "insert", "cut", "repeat", "token", "token", "token"])
        if kind == "token" and (tokens := list(re.finditer(rb'"[^"\n]*"|[-\w.]+|\[[^][]*\]', data))):
            token = generator.choice(tokens)
            data = data[: token.start()] + generator.choice(NUMBERS + WORDS) + data[token.end() :]
        elif kind == "cut":
            data = data[:start] + data[start + generator.choice([1, 8, len(data)]) :]
        elif kind == "repeat":
            lines = data.splitlines(keepends=True) or [b""]
            lines.insert(generator.randrange(len(lines)), generator.choice(lines))
            data = b"".join(lines)
        else:
            data = data[:start] + noise + data[start + len(noise) * (kind == "overwrite") :]
    return data


def read_finite(path):
    assert all(field.isfinite().all() for field in vars(read_gaussians(path)).values())


def write_tensor_samples(root):
    generator, network = torch.Generator().manual_seed(0), torch.nn.Linear(2, 2)
    gaussians = Gaussians(*(torch.rand(12, *shape, generator=generator) for shape in [(3,), (3,), (4,), (), (4, 3)]))
    writers = {"plain.ply": write_gaussians, "compressed.ply": write_compressed, "packed.splat": write_splat}
    for name, write in writers.items():
        write(root / name, gaussians)
    torch.save({"state_dict": {"weight": torch.eye(2), "bias": torch.ones(2)}}, weights := root / "weights.pth")
    samples = {name: Sample(root / name, partial(read_finite, root / name)) for name in writers}
    return samples | {weights.name: Sample(weights, partial(load_pointcept, weights, network, "v1.6"))}


@pytest.mark.filterwarnings("ignore")  # Of overflow, on the way to a refusal.
@pytest.mark.parametrize("rounds", [30, pytest.param(1000, marks=pytest.mark.slow)])
def test_damage_gives_a_result_or_a_message(tmp_path, rounds):
    for name, (path, read) in (write_samples(tmp_path) | write_tensor_samples(tmp_path)).items():
        read()
        sound, generator = path.read_bytes(), random.Random(name)
        for _ in range(rounds):
            path.unlink()  # Some file systems flush a file that is overwritten.
            path.write_bytes(damaged(sound, generator))
            with suppress(InputError):
                read()
        path.write_bytes(sound)
