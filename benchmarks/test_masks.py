"""Adaptive prompting beside the stock automatic generator at 32x32, with the same weights, on labelled frames.

Our budget of prompts starts at the default, and doubles until it keeps 95% of the labelled things that the peer finds.
"""

import os
import time

import numpy as np
import torch
from PIL import Image

from bench.datasets.lerf_ovs import LerfOvs, LerfOvsConfig
from bench.metrics.masks import iou
from bench.priors.adaptive import adaptive_masks
from bench.priors.config import MaskConfig
from bench.priors.sam import load_sam
from bench.priors.weights import locate
from benchmarks.timing import report

FOUND_IOU, KEPT = 0.7, 0.95
BUDGETS = [MaskConfig().prompts * factor for factor in (1, 2, 4, 8)]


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


def our_generator(sam, prompts):
    def generate(image):
        masks = adaptive_masks(sam, image, MaskConfig(prompts=prompts))
        return [masks[index] for index in range(len(masks))]

    return generate


def measure(generate, frames):
    """Seconds an image, and whether each labelled thing was found."""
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
    stock, sam = stock_generator(path, device), load_sam(path, device)
    if device.type == "cuda":
        for generate in (stock, our_generator(sam, BUDGETS[0])):
            generate(frames[0][0].read())
        torch.cuda.synchronize()
    peer_seconds, peer = benchmark.pedantic(measure, (stock, frames))
    report(benchmark, frames=len(frames), things=len(peer), peer_found=peer.sum(), peer_seconds=peer_seconds)
    for prompts in BUDGETS:
        seconds, ours = measure(our_generator(sam, prompts), frames)
        kept, ratio = (ours & peer).sum() / peer.sum(), peer_seconds / seconds
        figures = {"found": ours.sum(), "kept": kept, "seconds": seconds, "ratio": ratio}
        report(benchmark, **{f"{name}_at_{prompts}": value for name, value in figures.items()})
        if kept >= KEPT:
            break
    assert kept >= KEPT
    assert ratio >= 5
