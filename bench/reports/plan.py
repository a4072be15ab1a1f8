"""What an ablation is about to do."""

from collections.abc import Mapping, Sequence

from bench.errors import abridged
from bench.reports.grid import Cell, Grid, Line
from bench.reports.notes import typed
from bench.studies.schedule import Job, Schedule

_HEADINGS = [("", name) for name in ("run", "recorded seeds", "seeds to run")]


def plan_grid(schedule: Schedule, first_stages: Mapping[Job, str] | None = None) -> Grid:
    """`first_stages` has, for each job that is left, the first stage that the cache lacks."""
    changes = {jobs[0].arm: typed(jobs[0].arm.settings) for jobs in schedule.cells.values()}
    common = sorted(set.intersection(*map(set, changes.values())))
    lines = []
    for (study, place), jobs in schedule.cells.items():
        arm, left = jobs[0].arm, [job for job in jobs if schedule.jobs[job] is None]
        texts = [" ".join([arm.method, arm.protocol, arm.scale, *(c for c in changes[arm] if c not in common)])]
        texts += [_seeds([job for job in jobs if job not in left]), _seeds(left)]
        if first_stages is not None:
            texts.append(", ".join(dict.fromkeys(first_stages[job] for job in left)) or "-")
        lines.append(Line(", ".join(filter(None, place)), list(map(Cell, texts)), study))
    batches, total = schedule.batches(), len(schedule.jobs)
    to_run = sum(map(len, batches))
    scenes = abridged(dict.fromkeys(scene for job in schedule.jobs for scene in job.scenes))
    notes = [
        f"{total} runs on {scenes}: {total - to_run} recorded, and {to_run} to do, which take {len(batches)} fits."
    ]
    notes += [f"All with {', '.join(common)}."] * bool(common)
    headings = _HEADINGS + [("", "first stage not cached")] * (first_stages is not None)
    return Grid("Plan", headings, lines, notes, frozenset(range(len(headings))))


def _seeds(jobs: Sequence[Job]) -> str:
    return abridged(job.seed for job in jobs) or "-"
