"""What two of the papers' figures show, which no run keeps. It is read from the cache once the run is done."""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from bench.config import SCALES
from bench.methods.common.sight import Sight
from bench.methods.gcept.inputs import input_of
from bench.methods.treegs import csd
from bench.nets.training.sampling import Cells
from bench.pictures.points import nearest_points
from bench.pictures.sheets import PANEL_SIDE, save_sheet
from bench.priors.source import segment_views
from bench.runs.plan import Plan
from bench.runs.record import Record, scene_folder
from bench.runs.saved import SavedScene
from bench.runs.scans import Scans
from bench.runs.sources import Sources
from bench.runs.stages import Stages
from bench.scene.view import evenly_spaced
from bench.studies.probe import ReadOnlyCache

_NODES = 3


def note_split_numbers(plan: Plan, record: Record, scene: str, device: torch.device) -> None:
    """TreeGaussian's Figure 3, in the first stage that parts supervise, for the nodes with the most masks."""
    settings, facts = plan.settings, record.details[scene].facts
    if "split_numbers" in facts or "part" not in settings.method.cascade:
        return
    saved, level = SavedScene(record, scene), SCALES.index("part")
    above = saved.model.levels[settings.method.cascade.index("part")]
    views = plan.dataset.capture(scene).normalised().split(settings.hold_out_every)[0].views
    source = Sources(settings, plan.dataset, ReadOnlyCache(), device).of(scene, views)
    assert source
    segmented = segment_views(source, views, settings.masks.max_views, settings.embeddings.max_views)
    sights = (Sight.of(view, saved.gaussians.to(device), settings.method.tree) for view in segmented)
    overlaps = ((s.visible_overlaps(level, above.nodes, len(above.parents)), s.areas(level)) for s in sights)
    splits = np.array([csd.matched_masks(*pair).sum(axis=1) for pair in overlaps])
    reference = csd.reference_splits(splits, settings.method.csd_window)
    nodes = np.argsort(-splits.sum(axis=0), kind="stable")[:_NODES].tolist()
    facts["split_numbers"] = {str(node): [splits[:, node].tolist(), reference[:, node].tolist()] for node in nodes}
    record.save()


def draw_sampling(plan: Plan, record: Record, scene: str, device: torch.device) -> None:
    """GCept's Figure 4: the Gaussians that each kind of sampling keeps."""
    assert record.folder
    config = plan.settings.method.changed({"features": "VI"})
    scans = Scans(plan.dataset, config.geometry, device)
    capture = scans.capture(scene)
    cloud = input_of(scans.scan(capture, scans.prepare(capture, Stages(ReadOnlyCache(), scene))[1]), config).cloud
    cells, rng = Cells(cloud.positions, config.cell), np.random.default_rng(0)
    positions = cloud.positions + capture.points.positions.min(axis=0)
    kept = {
        "all Gaussians": np.arange(len(cloud)),
        "random sampling": cells.sample(rng),
        "weighted sampling": cells.sample(rng, cloud.weights),
    }
    rows = []
    for view in evenly_spaced(capture.views, 2):
        camera = view.camera.within(PANEL_SIDE)
        rows.append([(view.name, view.image(camera))])
        for title, chosen in kept.items():
            shown = nearest_points(
                positions[chosen], camera, config.cell if len(chosen) < len(cloud) else config.geometry.cell
            )
            rows[-1].append((title, (255 * np.vstack([cloud.colours[chosen], np.ones(3)])[shown]).astype(np.uint8)))
    save_sheet(scene_folder(record.folder, scene) / "sampling.jpg", rows)


EXTRAS: Mapping[tuple[str, str], Callable[[Plan, Record, str, torch.device], None]] = {
    ("splits", "treegs"): note_split_numbers,
    ("sampling", "gcept"): draw_sampling,
}
"""By the study's name for the picture, and the method that it is of."""
