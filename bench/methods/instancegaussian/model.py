"""InstanceGaussian's queries, each of which is answered by one instance, unfiltered."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bench.config import Scale
from bench.methods.method import Click, Query, Selection
from bench.methods.opengaussian.clusters import ClusterModel


@dataclass(frozen=True, eq=False)
class InstanceModel(ClusterModel):
    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        level = self.levels[scale]
        return np.isin(level.clusters, level.ranked(query)[:1])

    def select_by_click(self, click: Click, scale: Scale) -> Selection:
        level = self.levels[scale]
        return np.isin(level.clusters, level.clicked(click))

    def groups(self, scale: Scale) -> sparse.csr_array:
        return self.levels[scale].members()
