"""Carrying out a schedule. A run that fails leaves a record that says so, and the others go on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.progress import note
from bench.runs.failure import Failure
from bench.runs.record import Record
from bench.runs.request import Request
from bench.runs.run import carry_out
from bench.runs.spread.executor import Executor
from bench.runs.spread.waves import spread
from bench.store.cache import Cache
from bench.studies.schedule import Job


@dataclass(frozen=True)
class Worker:
    out: Path
    scenes: Sequence[str] | str
    pictures: bool
    """For the first seed."""

    def run(self, job: Job, device: str) -> Record:
        """In this process."""
        note(f"{job.name}, seed {job.seed}")
        request = self._request(job)
        try:
            return carry_out(request.plan(), request.scenes, device, self.out, Cache(), request.pictures)
        except Exception as error:
            return self._failure(job, error)

    def spread(
        self, jobs: Sequence[Job], executor: Executor, identity: str, keep: Callable[[Job, Record], None]
    ) -> None:
        def on_done(index: int, result: Record | Exception) -> None:
            keep(jobs[index], result if isinstance(result, Record) else self._failure(jobs[index], result))

        spread([self._request(job) for job in jobs], executor, self.out, identity, on_done)

    def _request(self, job: Job) -> Request:
        arm = job.arm
        names = arm.method, arm.dataset, job.data, arm.protocol, arm.preset, arm.scale
        return Request(*names, arm.settings, job.seed, self.scenes, self.pictures and job.seed == 0)

    def _failure(self, job: Job, error: Exception) -> Record:
        arm, plan, failure = job.arm, job.plan(), Failure.of(error)
        record = Record(
            method=arm.name,
            dataset=arm.dataset,
            protocol=arm.protocol,
            scale=plan.scale,
            failed=dict.fromkeys(job.scenes, str(failure)),
            preset=arm.preset,
            seed=job.seed,
            protocol_version=plan.protocol.version,
            method_version=plan.method.version,
            geometry_version=plan.geometry_version,
            masks_version=plan.masks_version,
            config={**arm.defaults, **arm.settings},
            changed=plan.changed,
        )
        failure.save(record.make_folder(self.out) / "error.txt")
        record.save()
        return record
