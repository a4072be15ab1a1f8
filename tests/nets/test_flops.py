from dataclasses import replace

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bench.nets.flops import count_flops
from tests.nets.scenes import random_voxels
from tests.nets.test_backbones import both, segmenter


@both
def test_the_count_is_torchs_own_where_that_sees_every_product(config):
    model, voxels = segmenter(config).eval(), random_voxels()
    with torch.no_grad():
        counted = count_flops(model, lambda: model(voxels))
        # In double precision convolutions are matrix products, and not our kernels.
        doubled = replace(voxels, features=voxels.features.double())
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model.double()(doubled)
    assert counted == pytest.approx(counter.get_total_flops(), rel=1e-9)
    assert counted > 1e6
