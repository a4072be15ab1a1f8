"""Where masks and embeddings come from, and the form in which methods get them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Float

from bench.priors.masks import Masks
from bench.progress import track
from bench.scene.camera import Camera
from bench.scene.view import View, evenly_spaced
from bench.store.cache import Entry

TextEncoder = Callable[[str], Float[np.ndarray, "d"]]


class PriorSource(Protocol):
    """Each view is a cache entry of its own, so an interrupted stage resumes and more views cost only themselves."""

    def masks(self, view: View) -> Entry:
        """Holds the fields of `Masks`."""

    def embeddings(self, view: View, masks: Entry) -> Entry:
        """Holds `embeddings`, a unit row for each mask."""

    def embed_text(self, text: str) -> Float[np.ndarray, "d"]: ...


@dataclass(frozen=True, eq=False)
class SegmentedView:
    """A view's priors, read from the cache when asked for, so that memory does not grow with the views."""

    view: View
    mask_entry: Entry
    embedding_entry: Entry | None
    """None for views whose masks were not embedded."""

    def masks(self) -> tuple[Masks, Camera]:
        """The masks, and the view's camera at their resolution."""
        masks = Masks(**self.mask_entry.load())
        _, height, width = masks.labels.shape
        return masks, self.view.camera.resized(width, height)

    def embeddings(self) -> Float[np.ndarray, "masks d"] | None:
        return self.embedding_entry.load()["embeddings"] if self.embedding_entry else None


def segment_views(
    source: PriorSource, views: Sequence[View], max_segmented: int, max_embedded: int
) -> tuple[SegmentedView, ...]:
    masks = {view: source.masks(view) for view in track(evenly_spaced(views, max_segmented), "Segmenting")}
    embedded = evenly_spaced(list(masks), max_embedded)
    embeddings = {view: source.embeddings(view, masks[view]) for view in track(embedded, "Embedding masks")}
    return tuple(SegmentedView(view, entry, embeddings.get(view)) for view, entry in masks.items())
