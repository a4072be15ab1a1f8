"""Running what studies lack."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import torch

from bench.errors import InputError
from bench.progress import note, showing_progress
from bench.runs.devices import choose_device
from bench.runs.record import Record
from bench.runs.spread.choose import choose_executor
from bench.store.files import make_folder, user_path
from bench.studies.archive import load_records
from bench.studies.arms import Conditions
from bench.studies.extras import EXTRAS
from bench.studies.library import Library
from bench.studies.probe import NotCached, first_missing_stage
from bench.studies.results import Results
from bench.studies.schedule import Job, Schedule
from bench.studies.study import SCENES_SHOWN, load_study
from bench.studies.work import Worker


class Ablation:
    """Making one checks every cell and finds the finished records in `out`, and does no long work.

    The arguments are those of `bench ablate`; `settings` maps the keys of `--set` to values.
    """

    def __init__(
        self,
        studies: Sequence[str | Path] | str | Path,
        dataset: str | None = None,
        *,
        data: Path | str | None = None,
        scenes: Sequence[str] | str = (),
        preset: str = "default",
        settings: Mapping[str, Any] | None = None,
        seeds: int | None = None,
        only: Sequence[str] = (),
        out: Path | str = "runs",
    ) -> None:
        if seeds is not None and seeds < 1:
            raise InputError(f"{seeds} seeds would run nothing. Give --seeds 1 or more.")
        loaded = [load_study(name) for name in ([studies] if isinstance(studies, str | Path) else studies)]
        self.studies = [(study, Conditions(dataset or study.dataset, preset, settings or {})) for study in loaded]
        self.out, self._scenes, self._seeds = user_path(out), scenes, seeds
        self._known = load_records(self.out) if self.out.is_dir() else []
        self.schedule = Schedule(Library(self._known), Path(data) if data else None, scenes)
        self.schedule.add(self.studies, seeds, only)

    def run(
        self,
        *,
        device: str = "auto",
        jobs: int | None = None,
        slurm: Mapping[str, object] | None = None,
        pictures: bool = True,
        progress: bool = False,
    ) -> list[Results]:
        """Each study's results on this data, with whatever else is on record for it."""
        answers, left = self.schedule.jobs, [job for batch in self.schedule.batches() for job in batch]

        def keep(job: Job, record: Record) -> None:
            answers[job] = record
            self._known.append(record)
            done = sum(answers[job] is not None for job in left)
            outcome = f"FAILED with {next(iter(record.failed.values()))}" if record.failed else "done"
            note(f"[{done}/{len(left)}] {job.name}, seed {job.seed}: {outcome}")

        with showing_progress(progress):
            executor = choose_executor(jobs, slurm, device)
            own_device = choose_device(device if slurm is None else "cpu")
            make_folder(self.out, "Choose another folder with --out.")
            worker = Worker(self.out, self._scenes, pictures)
            if executor:
                worker.spread(left, executor, repr(list(answers)), keep)
            else:
                for job in left:
                    keep(job, worker.run(job, own_device.type))
            if pictures:
                self._add_extras(own_device)
        library, ours = Library(self._known), {id(record) for record in answers.values()}
        found = [one for study, conditions in self.studies for one in library.results(study, conditions, self._seeds)]
        return [one for one in found if ours & set(map(id, one.group))]

    def _add_extras(self, device: torch.device) -> None:
        """To the first seed of each study's reference row, in its first column and its first scenes."""
        for study, _ in self.studies:
            place = study.reference or next(iter(study.rows)), next(iter(study.columns))
            for job in self.schedule.cells.get((study.name, place), [])[:1]:
                record = self.schedule.jobs[job]
                extras = [EXTRAS[key] for kind in study.pictures if (key := (kind, job.arm.method)) in EXTRAS]
                if record and record.folder and not record.failed:
                    for extra, scene in product(extras, sorted(job.scenes)[:SCENES_SHOWN]):
                        # A record can outlive the cache, and a picture is not worth fitting a scene again.
                        with suppress(NotCached):
                            extra(job.plan(), record, scene, device)

    def first_missing_stages(self, device: str = "auto") -> dict[Job, str]:
        """For each job that is left, as the cache is now."""
        chosen = choose_device(device).type
        return {job: first_missing_stage(job, chosen) for batch in self.schedule.batches() for job in batch}

    @property
    def has_failures(self) -> bool:
        return any(record and record.failed for record in self.schedule.jobs.values())
