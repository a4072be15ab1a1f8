"""`bench doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bench.runs.doctor.methods import Trial


def doctor_command(
    full: Annotated[bool, typer.Option("--full", help="Also run every method, and time its stages.")] = False,
) -> None:
    """Report devices, back ends, models and disk, and check CUDA against the CPU. It downloads nothing."""
    from bench.runs.devices import choose_device
    from bench.runs.doctor.kernels import kernel_parities
    from bench.runs.doctor.machine import describe_machine
    from bench.runs.doctor.methods import method_trials

    for section, lines in describe_machine().items():
        print(section.capitalize())
        width = max(map(len, lines))
        print(*(f"  {name:{width}}  {line}" for name, line in lines.items()), sep="\n", flush=True)

    device, verdicts = choose_device("auto"), []
    if device.type == "cuda":
        print("CUDA against the CPU, as relative error")
        for parity in kernel_parities(device):
            verdicts.append(parity.passed)
            print(f"  {_verdict(parity.passed)}  {parity.name:36} {parity.error:.0e}, at most {parity.tolerance:.0e}")
    else:
        print("CUDA was not checked: it needs a GPU and gsplat.")
    if full:
        print(f"Methods on {device.type}, on a tiny generated scene; fitted ones get oracle priors")
        for trial in method_trials(device.type):
            verdicts.append(trial.passed)
            print(f"  {_verdict(trial.passed)}  {trial.method:17} {_summary(trial)}", flush=True)
    raise typer.Exit(0 if all(verdicts) else 1)


def _verdict(passed: bool) -> str:
    return "ok    " if passed else "FAILED"


def _summary(trial: Trial) -> str:
    if trial.cpu_miou is None or trial.device_miou is None:
        return "; ".join(trial.errors)
    costs = (
        f"{stage} {cost.seconds:.1f} s" + (f" in {cost.peak_vram_mb} MB of VRAM" if cost.peak_vram_mb else "")
        for stage, cost in trial.stages.items()
        if not cost.cached
    )
    return f"mIoU {100 * trial.device_miou:.1f}, on the CPU {100 * trial.cpu_miou:.1f}; " + ", ".join(costs)
