"""What each node looks like, and how well it fits a text."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from bench.methods.treelift.config import NamingConfig
from bench.methods.treelift.evidence import Evidence
from bench.methods.treelift.linking import Links
from bench.vectors import unit

_UNSEEN_MISSES = 2  # Views counted against every node, so that two masks in two views are not yet certainty.


@dataclass(frozen=True, eq=False)
class Names:
    embeddings: Float[np.ndarray, "nodes d"]
    """Of unit length, or zero for a node with no embedded mask."""
    centre: Float[np.ndarray, "d"]
    """The mean embedding of the scene's masks, each weighted by its side."""
    spread: Float[np.ndarray, ""]
    """The unit of scores: the standard deviation of the masks' cosines with an arbitrary direction."""
    rates: Float[np.ndarray, "nodes"]
    """The share of the views that see a node in which it has a mask of its own."""

    @staticmethod
    def of(links: Links, evidence: Evidence, config: NamingConfig) -> Names:
        embeddings, is_embedded = evidence.embeddings, evidence.is_embedded
        # What a crop can tell grows with its side. So a floor of many tiles does not pass for the whole scene.
        sides = np.sqrt(evidence.areas[is_embedded])
        centre = sides @ embeddings / max(sides.sum(), 1e-30)
        spread = np.linalg.norm(embeddings - centre) / np.sqrt(max(embeddings.size, 1))

        ious = links.ious[:, is_embedded]
        weights = ious * sides**2 if config.by_area else ious
        means = weights @ embeddings / weights.sum(axis=1).clip(min=1e-30)[:, None]
        seen, doubt = (ious @ sides)[:, None], config.shrinkage * sides.sum() / max(len(sides), 1)
        rates = links.own.sum(axis=1) / (links.chances + _UNSEEN_MISSES)
        return Names(unit(seen * means + doubt * centre) * (seen > 0), centre, np.array(max(spread, 1e-6)), rates)

    @property
    def is_named(self) -> Bool[np.ndarray, "nodes"]:
        return np.any(self.embeddings, axis=1)

    def fits(self, texts: Float[np.ndarray, "*texts d"], centring: float) -> Float[np.ndarray, "*texts nodes"]:
        """Cosines in spreads, less a share of what the text scores on the scene's average mask."""
        fits = (texts @ self.embeddings.T - centring * (texts @ self.centre)[..., None]) / self.spread
        return np.where(self.is_named, fits, -np.inf)

    def scores(self, text: Float[np.ndarray, "d"], centring: float, support: float) -> Float[np.ndarray, "nodes"]:
        """Fragments and chance unions often fit a text as well as the thing does, but few views agree on them."""
        return self.fits(text, centring) - support * (1 - self.rates)

    def likeness(self, nodes: int | np.ndarray) -> Float[np.ndarray, "*asked nodes"]:
        """Each node's cosine with these, without the direction that all masks share."""
        common = unit(self.centre)
        looks = unit(self.embeddings - np.outer(self.embeddings @ common, common))
        return looks[nodes] @ looks.T
