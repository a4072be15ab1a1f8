"""The methods and datasets, by name. Their code is imported only when one is chosen, so that listing is instant."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from bench.config import Config, Preset
from bench.errors import InputError
from bench.store.files import user_path

if TYPE_CHECKING:
    from bench.datasets.dataset import Dataset


@dataclass(frozen=True)
class MethodEntry:
    summary: str
    factory: str | Callable[[Config], Any]
    presets: str | Mapping[Preset, Config]
    reimplementation: bool
    """Whether this is our implementation of somebody else's paper."""
    is_trained: bool = False
    """Whether it is a `TrainedMethod`, which learns from labelled scans, or a `Method`."""
    source: str = ""
    """The hash of a plug-in's code."""

    def config(self, preset: Preset) -> Config:
        return _resolved(self.presets)[preset]

    def build(self, config: Config) -> Any:
        return _resolved(self.factory)(config)


def _resolved(named: object) -> Any:
    return resolve_name(named) if isinstance(named, str) else named


@dataclass(frozen=True)
class DatasetEntry:
    summary: str
    factory: str
    config_type: str = "bench.config:Config"
    protocol: str = "lerf-3d"
    """The default for open-vocabulary methods."""
    trained_protocol: str = "pointcept"
    pointcept_labels: str = "segment"
    """The name of the file of classes in Pointcept's folders."""
    is_generated: bool = False
    official_sizes: Mapping[str, int] = field(default_factory=dict)
    """The number of scenes in each split that papers report."""

    def official_scenes(self, settings: Mapping[str, Any]) -> int | None:
        """For a record's settings. None if they choose a split that papers do not report."""
        is_usual_area = settings.get("data.area", 5) == 5
        return self.official_sizes.get(settings.get("data.split", "")) if is_usual_area else None

    def config(self, for_training: bool = False) -> Config:
        """A generated dataset makes scans for methods that train."""
        return resolve_name(self.config_type)(**({"scan": True} if for_training and self.is_generated else {}))

    def open(self, name: str, root: Path | None, config: Config) -> Dataset:
        if self.is_generated and root:
            raise InputError(f"The dataset '{name}' is generated and reads no folder. Leave out --data.")
        where = () if self.is_generated else (user_path(root or Path("datasets", name)),)
        return resolve_name(self.factory)(*where, *([config] if type(config).model_fields else []))


METHODS: Mapping[str, MethodEntry] = {
    "treegs": MethodEntry(
        "TreeGaussian: tree-guided cascaded contrastive learning (reimplementation)",
        "bench.methods.treegs.method:TreeGaussian",
        "bench.methods.treegs.config:PRESETS",
        reimplementation=True,
    ),
    "treelift": MethodEntry(
        "TreeLift: masks lifted to the Gaussians and linked into a tree, with no training",
        "bench.methods.treelift.method:TreeLift",
        "bench.methods.treelift.config:PRESETS",
        reimplementation=False,
    ),
    "opengaussian": MethodEntry(
        "OpenGaussian: instance features and a two-level codebook (reimplementation)",
        "bench.methods.opengaussian.method:OpenGaussian",
        "bench.methods.opengaussian.config:PRESETS",
        reimplementation=True,
    ),
    "instancegaussian": MethodEntry(
        "InstanceGaussian: shared anchor features, merged bottom-up (reimplementation)",
        "bench.methods.instancegaussian.method:InstanceGaussian",
        "bench.methods.instancegaussian.config:PRESETS",
        reimplementation=True,
    ),
    "omniseg3d": MethodEntry(
        "OmniSeg3D: hierarchical contrast between patches (reimplementation)",
        "bench.methods.omniseg3d.method:OmniSeg3D",
        "bench.methods.omniseg3d.config:PRESETS",
        reimplementation=True,
    ),
    "garfield": MethodEntry(
        "GARField: scale-conditioned affinity (reimplementation)",
        "bench.methods.garfield.method:Garfield",
        "bench.methods.garfield.config:PRESETS",
        reimplementation=True,
    ),
    "langsplat": MethodEntry(
        "LangSplat: autoencoded language at three levels (reimplementation)",
        "bench.methods.langsplat.method:LangSplat",
        "bench.methods.langsplat.config:PRESETS",
        reimplementation=True,
    ),
    "legaussians": MethodEntry(
        "LEGaussians: quantised language and DINO features, with uncertainty (reimplementation)",
        "bench.methods.legaussians.method:LEGaussians",
        "bench.methods.legaussians.config:PRESETS",
        reimplementation=True,
    ),
    "lift": MethodEntry(
        "The training-free weighted average of mask embeddings, which every method ought to beat",
        "bench.methods.lift.method:Lift",
        "bench.methods.lift.config:PRESETS",
        reimplementation=False,
    ),
    "gcept": MethodEntry(
        "GCept: a backbone trained on fitted Gaussians, sampled by importance (reimplementation)",
        "bench.methods.gcept.method:Segmentation",
        "bench.methods.gcept.config:PRESETS",
        reimplementation=True,
        is_trained=True,
    ),
    "ptv3": MethodEntry(
        "Point Transformer V3, trained on points (reimplementation)",
        "bench.methods.gcept.method:Segmentation",
        "bench.methods.gcept.config:PTV3_BASELINE_PRESETS",
        reimplementation=True,
        is_trained=True,
    ),
    "spunet": MethodEntry(
        "SparseUNet, which is also the MinkUNet row, trained on points (reimplementation)",
        "bench.methods.gcept.method:Segmentation",
        "bench.methods.gcept.config:SPUNET_BASELINE_PRESETS",
        reimplementation=True,
        is_trained=True,
    ),
    "external": MethodEntry(
        "Any command, in its own environment, on a scene's Gaussians or a scan's points",
        "bench.methods.external.on_gaussians:External",
        "bench.methods.external.config:PRESETS",
        reimplementation=False,
    ),
}

_SCANNET_SIZES = {"val": 312, "test": 100, "opengaussian": 10}

DATASETS: Mapping[str, DatasetEntry] = {
    "synthetic": DatasetEntry(
        "Generated toys with parts and exact truth; needs no download",
        "bench.datasets.synthetic.dataset:Synthetic",
        "bench.datasets.synthetic.dataset:SyntheticConfig",
        is_generated=True,
    ),
    "lerf_ovs": DatasetEntry(
        "LERF-OVS, or any COLMAP or transforms.json captures in its layout",
        "bench.datasets.lerf_ovs:LerfOvs",
        "bench.datasets.lerf_ovs:LerfOvsConfig",
        official_sizes={"all": 4, "official": 4},
    ),
    "scannet": DatasetEntry(
        "ScanNet v2, 20 classes: raw, exported, OpenGaussian's or Pointcept's folders",
        "bench.datasets.scannet.dataset:ScanNet",
        "bench.datasets.scannet.dataset:ScanNetConfig",
        protocol="opengaussian-19",
        trained_protocol="scannet-official",
        pointcept_labels="segment20",
        official_sizes=_SCANNET_SIZES,
    ),
    "scannet200": DatasetEntry(
        "The same scans with 200 classes",
        "bench.datasets.scannet.dataset:ScanNet200",
        "bench.datasets.scannet.dataset:ScanNetConfig",
        protocol="pointcept",
        trained_protocol="scannet200-official",
        pointcept_labels="segment200",
        official_sizes=_SCANNET_SIZES,
    ),
    "scannetpp": DatasetEntry(
        "ScanNet++, with DSLR or iPhone cameras",
        "bench.datasets.scannetpp.dataset:ScanNetPP",
        "bench.datasets.scannetpp.dataset:ScanNetPPConfig",
        protocol="scannetpp-official",
        trained_protocol="scannetpp-official",
        official_sizes={"val": 50, "test": 50},
    ),
    "s3dis": DatasetEntry(
        "S3DIS, Area 5 by default, with 2D-3D-S's images",
        "bench.datasets.s3dis.dataset:S3dis",
        "bench.datasets.s3dis.dataset:S3disConfig",
        protocol="pointcept",
        official_sizes={"val": 68},
    ),
}
