"""Scoring predictions that were made elsewhere. It needs only the truth, and holds one scene at a time."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from bench.config import Config
from bench.datasets.dataset import Dataset
from bench.errors import InputError, abridged, look_up
from bench.priors.config import EMBEDDING_PRESETS, EmbeddingConfig
from bench.progress import showing_progress, track
from bench.protocols.files.folder import Predictions
from bench.protocols.files.opengaussian import TextFeatures
from bench.protocols.protocol import Protocol, Score
from bench.protocols.registry import PROTOCOLS
from bench.runs.catalog import DATASETS
from bench.runs.draft import summarise
from bench.runs.official import compare_with_official
from bench.runs.plan import chosen_scenes, require_truth
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.record import Record, SceneDetails, environment, load_record
from bench.store.cache import Cache
from bench.store.cost import measure
from bench.store.digest import digest, file_digest
from bench.store.files import user_path


class _Settings[DataConfig: Config](Config):
    data: DataConfig
    embeddings: EmbeddingConfig = EMBEDDING_PRESETS["paper"]


def score(
    dataset: str,
    *,
    predictions: Path | str,
    protocol: str,
    data: Path | str | None = None,
    scenes: Sequence[str] | str = (),
    settings: Mapping[str, Any] | None = None,
    name: str = "external",
    text_features: Path | str | None = None,
    out: Path | str = "runs",
    progress: bool = False,
) -> Record:
    """Score a folder of predictions, and save the record, with `name` as its method, in a new folder under `out`.

    The arguments are those of `bench score`. Bad input, a scene without predictions included, raises InputError and
    leaves no record.
    """
    if protocol in RUN_PROTOCOLS.keys() - PROTOCOLS.keys():
        raise InputError(f"'{protocol}' questions a model with the truth in hand. Use it with `bench run`.")
    entry, rule = look_up("dataset", dataset, DATASETS), look_up("protocol", protocol, PROTOCOLS)
    defaults = entry.config()
    config = _Settings[type(defaults)](data=defaults).changed(settings or {})  # type: ignore[misc, operator]
    opened = entry.open(dataset, Path(data) if data else None, config.data)
    require_truth(rule, dataset, opened)
    names = chosen_scenes(opened, scenes)
    record = Record(
        method=name,
        dataset=dataset,
        protocol=rule.name,
        scale=None,
        left_out=[scene for scene in opened.scene_names() if scene not in names],
        protocol_version=rule.version,
        config={key: value for key, value in config.flattened().items() if key.startswith("data.")},
        environment=environment(),
    )
    texts = _Texts(user_path(text_features) if text_features else None, config.embeddings, record)
    folder = Predictions(user_path(predictions), texts.embed, is_one_scene=len(names) == 1)
    record.config["predictions"] = str(folder.root.resolve())

    scores = {}
    with showing_progress(progress):
        for scene in track(names, "Scoring"):
            scored, cost = measure(partial(_score_scene, rule, opened, scene, folder))
            if scored is None:
                record.unlabelled.append(scene)
                continue
            scores[scene], record.details[scene] = scored
            record.details[scene].stages["score"] = cost
    summarise(record, rule, scores)
    if not record.metrics:
        raise InputError(
            f"There is no truth for '{rule.name}' in {abridged(names)}. Choose scenes that have labels: "
            "only a benchmark's own server can score its test split."
        )
    compare_with_official(record, rule, opened.scene_names())
    _inherit(record, folder.root.resolve().parent)
    record.make_folder(Path(out))
    record.save()
    return record


def _inherit(record: Record, run_folder: Path) -> None:
    """Predictions that lie in one of our own runs keep its flags."""
    try:
        source = load_record(run_folder)
    except InputError:
        return
    record.oracle, record.reimplementation = source.oracle, source.reimplementation
    if source.protocol != record.protocol:
        record.caveats.append(f"The predictions were made for '{source.protocol}', which may ask something else.")


def _score_scene(
    rule: Protocol, dataset: Dataset, scene: str, folder: Predictions
) -> tuple[Score, SceneDetails] | None:
    truth = rule.truth(dataset, scene)
    if truth is None:
        return None
    result = rule.score(truth, rule.read(folder, scene, truth))
    fingerprints = {"truth": digest(truth), "predictions": folder.take_fingerprint()}
    return result, SceneDetails(fingerprints=fingerprints)


class _Texts:
    """Embeddings of class names, which only clusters need. Their source is opened then, and noted in the record."""

    def __init__(self, file: Path | None, config: EmbeddingConfig, record: Record) -> None:
        self._file, self._config, self._record = file, config, record

    def embed(self, text: str) -> Float[np.ndarray, "d"]:
        return self._source.embed_text(text)

    @cached_property
    def _source(self) -> Any:
        if self._file:
            features = TextFeatures(self._file)
            self._record.models["text_features"] = file_digest(self._file)
            return features
        import torch

        from bench.priors.pretrained import Embedder

        try:
            embedder = Embedder(self._config, Cache(), torch.device("cpu"))
        except InputError as error:
            raise InputError(f"{error} Or pass OpenGaussian's text_features.json as --text-features.") from None
        self._record.models["embeddings"] = embedder.weights.fingerprint
        self._record.config |= {f"embeddings.{key}": value for key, value in self._config.flattened().items()}
        return embedder
