"""A command that answers questions about one scene's Gaussians."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from bench.config import SCALES, Scale
from bench.errors import InputError, abridged
from bench.methods.answers import checked, checked_indices
from bench.methods.external.config import ExternalConfig
from bench.methods.external.files import read_answer, save_each, write_views
from bench.methods.external.process import call, exchange, restore_log
from bench.methods.method import EmbedsGaussians, LabelsPoints, Query, Scene, Selection, SelectsByText
from bench.scene.gaussians_ply import write_gaussians
from bench.scene.view import evenly_spaced
from bench.store.cache import Arrays

_TASKS: dict[type, str] = {SelectsByText: "select", LabelsPoints: "label", EmbedsGaussians: "embed"}


@dataclass(frozen=True, eq=False)
class GivenAnswers:
    """Nothing is run to question it, so it knows only what the command was asked."""

    given: Arrays

    def arrays(self) -> Arrays:
        return self.given

    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        texts = self.given["texts"].tolist() if "selections" in self.given else []
        if query.text not in texts or scale != self.given["scale"]:
            raise InputError(
                f"The command was not asked to select '{query.text}' at the {scale} scale. "
                f"At the {self.given['scale']} scale it selected: {abridged(texts, 20) or 'nothing'}."
            )
        return self.given["selections"][texts.index(query.text)]

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        assert [query.text for query in classes] == self.given["texts"].tolist()
        return self.given["labels"]

    def language(self, scale: Scale) -> tuple[Int[np.ndarray, "gaussians"], Float[np.ndarray, "rows d"]]:
        return self.given["rows"][SCALES.index(scale)], self.given["embeddings"]


@dataclass(frozen=True)
class External:
    config: ExternalConfig
    task: str = "select"
    texts: tuple[str, ...] = ()
    scale: Scale = "whole"

    version = 1
    model_type = GivenAnswers
    scales = SCALES

    def asked(self, needs: type, texts: Sequence[str], scale: Scale) -> External:
        task = next(task for query, task in _TASKS.items() if issubclass(query, needs))
        # In the protocol's order, the queries would tell which things are absent.
        told = {"select": sorted(texts), "label": texts, "embed": ()}[task]
        return replace(self, task=task, texts=tuple(told), scale=scale)

    def fit(self, scene: Scene, seed: int) -> GivenAnswers:
        with exchange() as folder:
            write_gaussians(folder / "gaussians.ply", scene.gaussians)
            if scene.views and self.texts:
                save_each(folder, {"texts": np.array([scene.embed_text(text) for text in self.texts])})
            segmented = {one.view for one in scene.views}
            chosen = segmented | set(evenly_spaced(scene.photos, self.config.max_views))
            views = write_views(folder, [view for view in scene.photos if view in chosen], scene.views)
            request = {"task": self.task, "texts": self.texts, "scale": self.scale, "seed": seed}
            request |= {"device": scene.device.type, "size": len(scene.gaussians), "views": views}
            log = call(self.config.argv, folder, request, self.config.timeout)
            answers = self._read(folder, scene)
        return GivenAnswers({"texts": np.array(self.texts, str), "scale": np.array(self.scale), **answers, **log})

    def load(self, arrays: Arrays) -> GivenAnswers:
        restore_log(arrays)
        return GivenAnswers(arrays)

    def _read(self, folder: Path, scene: Scene) -> Arrays:
        texts, size = len(self.texts), len(scene.gaussians)
        if self.task == "select":
            return {"selections": checked(read_answer(folder, "selections"), "selections.npy", "b", texts, size)}
        if self.task == "label":
            return {"labels": checked_indices(read_answer(folder, "labels"), "labels.npy", texts, size)}
        table = checked(read_answer(folder, "embeddings"), "embeddings.npy", "f", None, len(scene.embed_text("object")))
        rows = read_answer(folder, "rows")
        rows = np.tile(rows, (len(SCALES), 1)) if rows.shape == (size,) else rows
        rows = checked_indices(rows, "rows.npy", len(table), len(SCALES), size)
        return {"embeddings": table.astype(np.float32), "rows": rows}
