"""Adaptive prompting beside the stock automatic generator at 32x32, with the same weights, on labelled frames.

The default must keep 95% of what the peer finds. Other budgets of prompts are reported beside it.
"""

import os
import time

import numpy as np
from PIL import Image

from bench.datasets.lerf_ovs import LerfOvs, LerfOvsConfig
from bench.metrics.masks import iou
from bench.priors.adaptive import adaptive_masks
from bench.priors.config import MaskConfig
from bench.priors.sam import load_sam
from bench.priors.weights import locate
from benchmarks.timing import report

FOUND_IOU, LEAST_KEPT = 0.7, 0.95


def labelled_images(sample_data):
    """Each labelled frame, with the masks of its wholes and parts."""
    for name in ("tabletop", "photos"):
        dataset = LerfOvs(sample_data / name, LerfOvsConfig())
        for scene in dataset.scene_names():
            views = {view.name: view for view in dataset.capture(scene).views}
            for frame in dataset.labelled_frames(scene):
                yield views[frame.view].photo, list(frame.masks.values())


def stock_generator(path, device):
    from transformers import pipeline

    generate = pipeline("mask-generation", model=str(path), device=device)
    return lambda image: [np.asarray(m) for m in generate(Image.fromarray(image), points_per_crop=32)["masks"]]


def our_generator(path, device, config):
    sam = load_sam(path, device)

    def generate(image):
        masks = adaptive_masks(sam, image, config)
        return [masks[index] for index in range(len(masks))]

    return generate


def measure(generate, frames, device):
    """Seconds an image, and whether each labelled thing was found."""
    if device.type == "cuda":
        generate(frames[0][0].read())  # Loads the kernels.
    seconds, found = 0, []
    for photo, things in frames:
        image, start = photo.read(), time.perf_counter()
        masks = generate(image)
        seconds += time.perf_counter() - start
        masks = [photo.as_stored(mask) for mask in masks]
        found += [any(iou(mask, thing) > FOUND_IOU for mask in masks) for thing in things]
    return seconds / len(frames), np.array(found)


def test_masks_against_the_stock_generator(benchmark, sample_data, device):
    """The peer takes minutes an image on a CPU, so there it gets BENCH_FRAMES frames, evenly spaced."""
    frames = list(labelled_images(sample_data))
    if device.type == "cpu":
        frames = frames[:: -(-len(frames) // int(os.environ.get("BENCH_FRAMES", 4)))]
    path = locate(MaskConfig().model).path
    peer_seconds, peer = measure(stock_generator(path, device), frames, device)
    report(benchmark, frames=len(frames), things=len(peer), peer_found=peer.sum(), peer_seconds=peer_seconds)

    def kept_with(prompts):
        seconds, ours = measure(our_generator(path, device, MaskConfig(prompts=prompts)), frames, device)
        kept = (ours & peer).sum() / peer.sum()
        figures = {"found": ours.sum(), "kept": kept, "seconds": seconds, "ratio": peer_seconds / seconds}
        report(benchmark, **{f"{name}_with_{prompts}": value for name, value in figures.items()})
        return kept

    default = MaskConfig().prompts
    kept = benchmark.pedantic(kept_with, (default,))
    for prompts in (default // 2, default * 2):
        kept_with(prompts)
    assert kept >= LEAST_KEPT
