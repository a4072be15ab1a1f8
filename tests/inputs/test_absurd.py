"""Small files that promise or expand to gigabytes are refused by a process that has neither the memory nor the time."""

import io
import json
import lzma
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.datasets import scan_files as files
from tests.inputs.samples import ASCII_PLY, SCAN, STUDY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

HUGE = 2**32 - 1
PLY, CLUSTERS, POINTS = "transforms/points.ply", "predictions/clusters/cluster_lang.npz", "loose/points20"
COORD = f"scannet/processed/val/{SCAN}/coord.npy"


def binary_ply(declarations, body=bytes(12)):
    return f"ply\nformat binary_little_endian 1.0\n{declarations}\nend_header\n".encode() + body


def npy(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue() + bytes(64)


def png(side):
    data = files.image(0, "PNG")
    chunk = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


def zipped(name, data, method=zipfile.ZIP_STORED, **declared):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(name, data)
        for field, value in declared.items():
            setattr(archive.getinfo(name), field, value)
    return file.getvalue()


def deflated_zeros(name, megabytes, declared):
    deflater = zlib.compressobj(wbits=-15)
    block = deflater.compress(bytes(10**6)) + deflater.flush(zlib.Z_FULL_FLUSH)
    return zipped(name, block * megabytes + deflater.flush(), compress_type=zipfile.ZIP_DEFLATED, file_size=declared)


def shared_lists():
    doubling = b"".join(b"0](h%ch%ceq%c" % (level, level, level + 1) for level in range(30))
    return b"N." * 3 + b"}X\x01\0\0\0a]K\x01aq\x00" + doubling + b"s.]."


def labels(queries):
    objects = [{"category": f"thing {number}", "segmentation": [[1, 1]]} for number in range(queries)]
    return json.dumps({"info": {"width": 16384, "height": 16384}, "objects": objects})


def cases():
    """The sample that each replaces, its content, and a part of the message."""
    count, poses = HUGE.to_bytes(8, "little"), files.walk(1)
    listing = "element vertex 1\nproperty list uint double a"
    return {
        "ply rows": (PLY, binary_ply(f"element vertex {HUGE}\nproperty float x"), "cannot hold"),
        "ply empty rows": (PLY, binary_ply(f"element vertex {10**30}"), "cannot hold"),
        "ply list": (PLY, binary_ply(listing, count), "early end-of-file"),
        "ply header": (PLY, "ply\nformat ascii 1.0\ncomment " + "a" * 10**7, "early end-of-file"),
        "text ply rows": (PLY, ASCII_PLY.replace("vertex 3", f"vertex {HUGE}"), "cannot hold"),
        "text ply list": (PLY, ASCII_PLY.replace("3 0 1 2", f"{HUGE} 0 1 2"), "early end-of-line"),
        "sens frames": ("loose/scan.sens", files.sens(poses, HUGE), "promises"),
        "sens blank frames": ("loose/scan.sens", files.sens([], 500_001) + bytes(96 * 500_001), "over the limit"),
        "sens name": ("loose/scan.sens", struct.pack("<IQ", 4, 2**63) + bytes(999), "truncated"),
        "colmap cameras": ("colmap/binary/sparse/cameras.bin", count + bytes(48), "promises"),
        "colmap keypoints": ("colmap/binary/sparse/images.bin", count + bytes(65) + count, "promises"),
        "colmap track": ("colmap/binary/sparse/points3D.bin", count + bytes(43) + count, "promises"),
        "colmap line": ("colmap/text/sparse/cameras.txt", "1 PINHOLE 32 24" + " 1111111111" * 20 + " x", "line 1"),
        "npy rows": (COORD, npy((HUGE, 3)), "greater than file size"),
        "npy overflow": (COORD, npy((10**30, 3)), "coord.npy"),
        "npy header": (COORD, b"\x93NUMPY\x02\x00" + count, "coord.npy"),
        "npz rows": (CLUSTERS, zipped("leaf_feat.npy", npy((HUGE, 512))), "promises"),
        "npz expansion": (CLUSTERS, deflated_zeros("leaf_feat.npy", 1000, 10**9), "over the limit"),
        "npz bzip2": (CLUSTERS, zipped("leaf_feat.npy", npy((8,)), zipfile.ZIP_BZIP2), "deflate"),
        "pickle expansion": (POINTS, deflated_zeros("a/data.pkl", 1000, 10**9), "over the limit"),
        "pickle false size": (POINTS, deflated_zeros("a/data.pkl", 1000, 10), "CRC"),
        "pickle memo": (POINTS, b"Nr\xff\xff\xff\x7f.", "promises"),
        "pickle bytes": (POINTS, b"\x8e" + count, "remain"),
        "pickle lists": (POINTS, shared_lists(), "not a list of integers"),
        "pack": ("loose/pack/records.jsonl.xz", lzma.compress(bytes(10**7), preset=0) * 100, "expands"),
        "photograph": ("transforms/images/a.png", png(60_000), "a.png"),
        "photograph under the limit": ("transforms/images/a.png", png(9000), "its camera is 32x24"),
        "mask": ("predictions/frame/mug.png", png(60_000), "mug.png"),
        "labels": ("loose/frame.json", labels(100), "over the limit"),
        "runs": ("predictions/masks/b.json", json.dumps({"length": HUGE, "counts": f"1 {HUGE}"}), "the scan has 4"),
        "nested json": ("transforms/transforms.json", "[" * 10**6, "not valid JSON"),
        "nested toml": ("loose/study.toml", "a = " + "[" * 10**4, "not valid TOML"),
        "seeds": ("loose/study.toml", STUDY.replace("seeds = 2", f"seeds = {HUGE}"), "Correct seeds"),
    }


def test_absurd_files_are_refused_in_little_memory_and_time(tmp_path):
    absurd = cases()
    for case, (_, content, _) in absurd.items():
        files.write(tmp_path / case, content)
    files.write(tmp_path / "cases.json", json.dumps({case: name for case, (name, _, _) in absurd.items()}))
    command = [sys.executable, "-m", "tests.inputs.capped", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = json.loads(done.stdout)
    assert {case: messages.get(case) for case, (*_, part) in absurd.items() if part not in messages.get(case, "")} == {}
