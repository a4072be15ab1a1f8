from dataclasses import replace

import pytest
import torch
from typer.testing import CliRunner

from bench.cli.main import app
from bench.errors import install_command
from bench.runs.doctor import kernels, machine
from bench.runs.doctor.methods import method_trials

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_doctor_describes_the_machine():
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0
    assert all(text in result.output for text in ("cores", torch.__version__.split("+")[0], "sam-vit-base", "MB free"))
    assert ("CUDA was not checked" in result.output) != torch.cuda.is_available()


def test_doctor_reports_what_is_missing_or_unusable_and_makes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "installed_version", lambda package: None)
    monkeypatch.setattr(machine, "downloaded", lambda model: "dinov2" in model)
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "folder" / "cache"))
    report = machine.describe_machine()
    assert report["back ends"]["viser"] == f"missing; run: {install_command('view')}"
    assert [model for model, line in report["models"].items() if "downloaded" in line] == ["facebook/dinov2-small"]
    assert report["disk"]["cache"].endswith("MB free")
    (tmp_path / "folder").touch(exist_ok=False)
    assert machine.describe_machine()["disk"]["cache"].endswith("cannot be written to")


def test_a_device_with_a_wrong_rasteriser_fails_on_that_alone(monkeypatch):
    render, calls = kernels.render, []

    def half_a_pixel_off_the_second_time(gaussians, camera, **options):
        calls.append(camera)
        return render(gaussians, replace(camera, cx=camera.cx + 0.5 * (len(calls) == 2)), **options)

    monkeypatch.setattr(kernels, "render", half_a_pixel_off_the_second_time)
    failed = [parity.name for parity in kernels.kernel_parities(CPU) if not parity.passed]
    assert "3DGS: image" in failed
    assert all(name.startswith("3DGS") for name in failed)


@needs_cuda
def test_cuda_kernels_agree_with_the_cpus():
    assert not [parity for parity in kernels.kernel_parities(torch.device("cuda")) if not parity.passed]


@pytest.mark.slow
def test_every_method_passes_its_trial():
    trials = list(method_trials("cuda" if torch.cuda.is_available() else "cpu"))
    assert not [trial for trial in trials if not trial.passed]
    assert all(trial.stages["method"].seconds > 0 for trial in trials)
    assert not replace(trials[0], cpu_miou=trials[0].device_miou + 0.2).passed
