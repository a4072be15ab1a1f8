"""Instance AP as its definition reads: a mask over all points for every instance, and a loop for every rule."""

import numpy as np

from bench.metrics.instances import PredictedInstance

THRESHOLDS = [*np.arange(0.5, 0.95, 0.05), 0.25]


def literal_ap(scenes, scored_classes, classes, min_points=100):
    """`scenes` holds (classes, instances, predictions). The result is classes x thresholds."""
    ap = np.full((classes, len(THRESHOLDS)), np.nan)
    for label in scored_classes:
        compared = [compare(*scene, label, scored_classes, min_points) for scene in scenes]
        for level, threshold in enumerate(THRESHOLDS):
            records, misses = [], 0
            for sizes, predictions in compared:
                misses += match(sizes, predictions, threshold, min_points, records)
            if misses or any(is_hit for _, is_hit in records):
                ap[label, level] = area(records, misses)
    return ap


def compare(classes, instances, predictions, label, scored_classes, min_points):
    void = ~np.isin(classes, scored_classes) | (instances < 0)
    ids = np.unique(instances[(classes == label) & ~void])
    sizes = [np.count_nonzero((classes == label) & (instances == i)) for i in ids]
    compared = []
    for points, predicted_label, score in predictions:
        if predicted_label == label and len(points) >= min_points:
            mask = np.zeros(len(classes), bool)
            mask[points] = True
            shared = [np.count_nonzero(mask & (classes == label) & (instances == i)) for i in ids]
            ious = [n / (size + len(points) - n) for n, size in zip(shared, sizes, strict=True)]
            on_small = sum(n for n, size in zip(shared, sizes, strict=True) if size < min_points)
            compared.append((score, ious, (np.count_nonzero(mask & void) + on_small) / len(points)))
    return sizes, compared


def match(sizes, predictions, threshold, min_points, records):
    used, misses = set(), 0
    for instance, size in enumerate(sizes):
        if size < min_points:
            continue
        kept = None
        for index, (score, ious, _) in enumerate(predictions):
            if index in used or ious[instance] <= threshold:
                continue
            if kept is None:
                kept = score
                used.add(index)
            else:
                records.append((min(kept, score), False))
                kept = max(kept, score)
        if kept is None:
            misses += 1
        else:
            records.append((kept, True))
    for score, ious, excused in predictions:
        if not any(iou > threshold for iou in ious) and excused <= threshold:
            records.append((score, False))
    return misses


def area(records, misses):
    positives = sum(is_hit for _, is_hit in records) + misses
    precision, recall = [], []
    for cut in sorted({score for score, _ in records}):
        above = [is_hit for score, is_hit in records if score >= cut]
        precision.append(sum(above) / len(above))
        recall.append(sum(above) / positives)
    precision.append(1)
    recall.append(0)
    padded = [recall[0], *recall, 0]
    return sum(p * (padded[i] - padded[i + 2]) / 2 for i, p in enumerate(precision))


def random_scene(rng, points, objects, predictions, classes):
    """Objects of uneven size, and predictions that are objects with their ends moved, often of the right class."""
    edges = np.concatenate([[0], np.sort(rng.choice(np.arange(1, points), objects - 1, replace=False)), [points]])
    labels = rng.integers(-1, classes, objects)
    ids = np.where(rng.random(objects) < 0.1, -1, rng.permutation(objects))
    guesses = []
    for target in rng.integers(objects, size=predictions):
        ends = edges[target : target + 2]
        start, stop = np.sort(ends + rng.normal(0, 0.4 * np.ptp(ends), 2)).astype(int).clip(0, points)
        label = labels[target] if rng.random() < 0.8 else rng.integers(classes)
        guesses.append(PredictedInstance(np.arange(start, stop), int(label), round(rng.random(), 1)))
    return np.repeat(labels, np.diff(edges)), np.repeat(ids, np.diff(edges)), guesses
