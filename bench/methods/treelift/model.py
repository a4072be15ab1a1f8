"""The tree of Gaussians, and the queries that it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from bench.config import SCALES, Scale
from bench.methods.method import Click, Query, Selection
from bench.methods.treelift.config import NamingConfig
from bench.methods.treelift.naming import Names
from bench.methods.treelift.search import Search
from bench.methods.treelift.wording import head_of, is_part_noun, singular
from bench.store.cache import Arrays


@dataclass(frozen=True, eq=False)
class LiftedTree:
    members: sparse.csr_array
    """(nodes, gaussians), boolean. Nodes overlap, since rival readings of a thing are all kept."""
    parents: Int[np.ndarray, "nodes"]
    """-1 for a whole."""
    owners: Int[np.ndarray, "scales gaussians"]
    """The one node that answers for a Gaussian, or -1."""
    speakers: Int[np.ndarray, "scales gaussians"]
    """The node whose language labels it: its owner, or else the nearest with language."""
    names: Names
    config: NamingConfig

    def arrays(self) -> Arrays:
        tree = {"parents": self.parents, "owners": self.owners, "speakers": self.speakers}
        return {"members": self.members.indices, "starts": self.members.indptr} | tree | vars(self.names)

    @staticmethod
    def from_arrays(arrays: Arrays, config: NamingConfig) -> LiftedTree:
        parents, owners = arrays["parents"], arrays["owners"]
        entries = (np.ones(len(arrays["members"]), bool), arrays["members"], arrays["starts"])
        members = sparse.csr_array(entries, (len(parents), owners.shape[1]))
        names = Names(*(arrays[field.name] for field in fields(Names)))
        return LiftedTree(members, parents, owners, arrays["speakers"], names, config)

    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        """The best node of any level. It gives way to a part if the text names one, or `scale` is finer than it."""
        config, names, text = self.config, self.names, query.embedding
        # Not centred, or a thing that fills every view would cancel itself.
        if not np.any(names.scores(text, 0, config.support) > (config.min_score or -np.inf)):
            return self._union([])
        scores = names.scores(text, config.centring, config.support)
        search = Search(self.members, names, names.fits(text, config.centring), scores, scores)
        noun = head_of(query.text)
        is_part = config.part_nouns and is_part_noun(noun)
        if is_part:
            search = search.among_parts()
        for _ in range(max(self._depth(search.best), is_part), SCALES.index(scale)):
            search = search.among_parts(search.best)
        is_one_part = is_part and noun == singular(noun)
        return search.grown() if config.instances and not is_one_part else self._union([search.best])

    def select_by_click(self, click: Click, scale: Scale) -> Selection:
        owners = self.owners[SCALES.index(scale), click.gaussians]
        weights = np.bincount(owners[owners >= 0], click.weights[owners >= 0])
        return self._union([int(weights.argmax())] if weights.any() else [])

    def groups(self, scale: Scale) -> sparse.csr_array:
        """A text may choose a node of any level, whatever the scale."""
        return self.members

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        fits = self.names.fits(np.array([query.embedding for query in classes]), self.config.centring)
        return np.append(fits.argmax(axis=0), -1)[self.speakers[SCALES.index(scale)]]

    def language(self, scale: Scale) -> tuple[Int[np.ndarray, "gaussians"], Float[np.ndarray, "nodes d"]]:
        return self.speakers[SCALES.index(scale)], self.names.embeddings

    def illustrations(self) -> Mapping[str, np.ndarray]:
        return {f"{scale} nodes": owners for scale, owners in zip(SCALES, self.owners, strict=True)}

    def _union(self, nodes: list[int]) -> Selection:
        selection = np.zeros(self.members.shape[1], bool)
        selection[self.members[nodes].indices] = True
        return selection

    def _depth(self, node: int) -> int:
        return 0 if self.parents[node] < 0 else 1 + self._depth(self.parents[node])
