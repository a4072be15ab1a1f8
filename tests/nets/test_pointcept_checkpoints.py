import numpy as np
import pytest
import torch
from torch.testing import assert_close

from bench.errors import InputError
from bench.nets.backbones import Segmenter, build_backbone
from bench.nets.checkpoints import load_pointcept, pointcept_colours
from bench.nets.config import PTV3_PRESETS


def segmenter(classes=4):
    return Segmenter(build_backbone(PTV3_PRESETS["default"], 6), classes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model_best.pth"


def test_a_training_checkpoint_loads(path):
    trained, fresh = segmenter(), segmenter()
    scheduler = torch.optim.lr_scheduler.OneCycleLR(torch.optim.AdamW(trained.parameters()), 0.1, total_steps=9)
    scheduler.optimizer.state[trained.seg_head.bias]["step"] = 1
    checkpoint = {
        "state_dict": {f"module.{name}": value for name, value in trained.state_dict().items()},
        "best_metric_value": np.float64(0.776),
        # Older releases of torch save this bound method, and with it the scheduler and its optimiser.
        "scheduler": scheduler.state_dict() | {"anneal_func": scheduler.get_lr},
    }
    torch.save(checkpoint, path)
    load_pointcept(path, fresh, "v1.5.1")
    assert_close(fresh.state_dict(), trained.state_dict())
    assert fresh.backbone.config.version == "v1.5.1"


def test_functions_named_in_a_checkpoint_do_not_run(path, capsys):
    class Prints:
        def __reduce__(self):
            return print, ("ran",)

    torch.save({"state_dict": segmenter().state_dict(), "extra": Prints()}, path)
    load_pointcept(path, segmenter(), "v1.6")
    assert "ran" not in capsys.readouterr().out


@pytest.mark.parametrize(("version", "message"), [(None, "Name its version"), ("1.5.1", "Did you mean 'v1.5.1'")])
def test_the_version_must_be_named(path, version, message):
    torch.save(segmenter().state_dict(), path)
    with pytest.raises(InputError, match=message):
        load_pointcept(path, segmenter(), version)


def test_another_network_is_refused(path):
    torch.save(segmenter(classes=20).state_dict(), path)
    with pytest.raises(InputError, match=r"seg_head.weight is \(20, 32\) where the network has \(4, 32\)"):
        load_pointcept(path, segmenter(), "v1.6")


def test_other_content_is_refused(path):
    torch.save({"epoch": 3}, path)
    with pytest.raises(InputError, match="holds no state_dict"):
        load_pointcept(path, segmenter(), "v1.6")


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04 cut short", b"<html>Sign in</html>"])
def test_an_unreadable_file_is_refused(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        load_pointcept(tmp_path / name, segmenter(), "v1.6")


def test_old_releases_centre_colours():
    colours = torch.tensor([[0, 0.5, 1]])
    assert pointcept_colours(colours, "v1.5.2").tolist() == [[-1, 0, 1]]
    assert pointcept_colours(colours, "v1.6").tolist() == [[0, 0.5, 1]]
