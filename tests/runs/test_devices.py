from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock, Timeout

import bench
from bench.runs import devices
from bench.runs.plan import usable_protocols

TINY = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 200}


@pytest.fixture
def with_gsplat(monkeypatch, tmp_path):
    """Pretends to a GPU, on which importing gsplat's back end calls the given function for its kernels."""
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    return lambda build: monkeypatch.setattr(devices, "import_module", lambda _: SimpleNamespace(_C=build()))


def test_a_gpu_is_not_used_if_gsplat_cannot_compile(with_gsplat, capsys):
    with_gsplat(lambda: print("No CUDA toolkit found"))
    assert devices.choose_device("auto").type == "cpu"
    with pytest.raises(bench.InputError, match="CUDA needs nvcc"):
        devices.choose_device("cuda")
    assert not capsys.readouterr().out


def test_one_process_at_a_time_compiles_gsplat(with_gsplat, tmp_path):
    def build():
        with pytest.raises(Timeout):
            FileLock(tmp_path / "gsplat.lock").acquire(blocking=False)
        return object()

    with_gsplat(build)
    assert devices.choose_device("auto").type == "cuda"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("method", ["treelift", "lift"])
def test_every_protocol_scores_alike_on_cuda(method, tmp_path):
    """These two methods train nothing, so the devices differ only by rounding."""
    for protocol in dict(usable_protocols(method, "synthetic", TINY)):
        options = {"protocol": protocol, "settings": TINY, "out": tmp_path}
        there, here = (bench.run(method, "synthetic", device=device, **options) for device in ("cuda", "cpu"))
        assert not there.failed
        assert there.metrics["miou"] == pytest.approx(here.metrics["miou"], abs=0.02)
