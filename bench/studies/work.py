"""Carrying out a schedule. A run that fails leaves a record that says so, and the others go on."""

import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path

from bench.progress import note
from bench.runs.record import Record
from bench.runs.run import run
from bench.studies.executor import make_executor
from bench.studies.schedule import Job


@dataclass(frozen=True)
class Worker:
    out: Path
    scenes: Sequence[str] | str
    device: str
    pictures: bool
    """For the first seed."""
    jobs: int

    def carry_out(self, batches: Sequence[list[Job]]) -> Iterator[tuple[Job, Record]]:
        if self.jobs == 1:
            yield from ((job, self.run(job)) for batch in batches for job in batch)
            return
        executor = make_executor(self.jobs)
        try:
            futures = {executor.submit(self.run_batch, batch): batch for batch in batches}
            for future in as_completed(futures):
                batch, error = futures[future], future.exception()
                records = [self._failure(job, error) for job in batch] if error else future.result()
                yield from zip(batch, records, strict=True)
        finally:
            executor.shutdown(cancel_futures=True)

    def run_batch(self, batch: list[Job]) -> list[Record]:
        return [self.run(job) for job in batch]

    def run(self, job: Job) -> Record:
        arm = job.arm
        note(f"{job.name}, seed {job.seed}")
        try:
            record = run(
                arm.method,
                arm.dataset,
                data=job.data,
                scenes=self.scenes,
                protocol=arm.protocol,
                preset=arm.preset,
                scale=arm.scale,
                settings=arm.settings,
                seed=job.seed,
                device=self.device,
                out=self.out,
                pictures=self.pictures and job.seed == 0,
            )
        except Exception as error:
            return self._failure(job, error)
        record.environment["jobs"] = self.jobs
        record.save()
        return record

    def _failure(self, job: Job, error: BaseException) -> Record:
        arm, plan = job.arm, job.plan()
        record = Record(
            method=arm.name,
            dataset=arm.dataset,
            protocol=arm.protocol,
            scale=plan.scale,
            failed=dict.fromkeys(job.scenes, f"{type(error).__name__}: {error}"),
            preset=arm.preset,
            seed=job.seed,
            protocol_version=plan.protocol.version,
            method_version=plan.method.version,
            config={**arm.defaults, **arm.settings},
            changed=plan.changed,
        )
        folder = record.make_folder(self.out)
        (folder / "error.txt").write_text("".join(traceback.format_exception(error)), encoding="utf-8")
        record.save()
        return record
