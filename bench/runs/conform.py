"""Checking a method against the contract, on the tiny synthetic scene with exact priors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench.errors import InputError, abridged
from bench.methods.method import AnswersInAdvance, Method, Model, Scene
from bench.progress import track
from bench.runs.lookup import find_method
from bench.runs.plan import Plan, make_plan, usable_protocols
from bench.runs.record import Record, scene_folder
from bench.runs.run import carry_out
from bench.store.cache import Arrays, Cache, scratch_folder
from bench.store.npz import read_arrays

_SCENE = "scene0"
_SCAN = {"data.size": "tiny", "data.train_scenes": 2}
_CAPTURE = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 200}


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def conform(method: str, settings: Mapping[str, Any] | None = None, device: str = "cpu") -> list[Check]:
    """Each protocol that the method supports at each scale, then a second fit. The user's cache is left alone."""
    is_trained = find_method(method, settings or {}).is_trained
    changes = (_SCAN if is_trained else _CAPTURE) | dict(settings or {})
    plans = [
        make_plan(method, "synthetic", None, protocol, "default", scale, changes, 0)
        for protocol, scale in usable_protocols(method, "synthetic", changes)
    ]
    if not plans:
        raise InputError(f"The model of '{method}' answers no query. Give it one, such as select_by_text.")
    with scratch_folder() as folder:

        def run(plan: Plan) -> Record:
            return carry_out(plan, (), device, folder / "runs", Cache(), pictures=False)

        records = [run(plan) for plan in track(plans, "Questioning")]
        checks = [_answers(record) for record in records]
        passed = [(plan, record) for plan, record in zip(plans, records, strict=True) if not record.failed]
        return checks + (list(_repeats(passed, run)) if passed else [])


def _answers(record: Record) -> Check:
    name = f"{record.protocol} at the {record.scale} scale"
    if not record.failed:
        key, value = next(iter(record.metrics.items()), ("score", 0.0))
        return Check(name, True, f"{key} {100 * value:.1f}")
    assert record.folder
    # The folder is about to go, so the check keeps the ends of its traceback and log.
    files = [*record.folder.glob("*.error.txt"), *record.folder.glob("*.log")]
    ends = [line for file in files for line in file.read_text("utf-8", "replace").splitlines()[-6:]]
    return Check(name, False, "\n".join(ends))


def _repeats(passed: list[tuple[Plan, Record]], run: Callable[[Plan], Record]) -> Iterator[Check]:
    (plan, first), method = passed[0], passed[0][0].method
    is_saved_as_given = plan.entry.is_trained or isinstance(method, AnswersInAdvance)
    unsaved = method if is_saved_as_given else _Unsaved(method)

    def again(plan: Plan) -> Record:
        return run(replace(plan, method=unsaved, source=f"{plan.source} again"))

    second = again(plan)
    differing = list(second.failed.values()) or _differing(_model(first), _model(second))
    yield Check("the same seed gives the same model", not differing, abridged(differing))
    if not (differing or is_saved_as_given):
        changed = [f"{p.protocol.name} {p.scale}" for p, record in passed if _scores(again(p)) != _scores(record)]
        yield Check("a model answers the same when saved and loaded", not changed, abridged(changed))


class _Unsaved:
    """A method whose runs question the model that `fit` returned, not one rebuilt from its arrays."""

    def __init__(self, method: Method) -> None:
        self._method = method

    def __getattr__(self, name: str) -> Any:
        return getattr(self._method, name)

    def fit(self, scene: Scene, seed: int) -> Model:
        self._model = self._method.fit(scene, seed)
        return self._model

    def load(self, arrays: Arrays) -> Model:
        return self._model


def _model(record: Record) -> Arrays:
    assert record.folder
    return read_arrays(scene_folder(record.folder, _SCENE) / "model.npz")


def _differing(first: Arrays, second: Arrays) -> list[str]:
    def content(arrays: Arrays, name: str) -> bytes:
        return np.asarray(arrays.get(name, ())).tobytes()

    # A command's log may hold times.
    return [name for name in {**first, **second} if name != "log" and content(first, name) != content(second, name)]


def _scores(record: Record) -> object:
    return record.metrics, [details.rows for details in record.details.values()]
