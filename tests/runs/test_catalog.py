"""Every method of the catalog, under every protocol that the synthetic scenes offer."""

import pytest

import bench
from bench.config import SCALES
from bench.runs.catalog import METHODS
from bench.runs.listing import settings_of
from bench.runs.plan import usable_protocols
from bench.runs.protocols import RUN_PROTOCOLS
from tests.runs.outside import EXAMPLES, TINY, python
from tests.runs.test_supervised import SMALL
from tests.runs.test_supervised import settings_of as small_network

_STEPS = 40


def quick(method):
    if METHODS[method].is_trained:
        return small_network(method if method in SMALL else "ptv3") | {"data.train_scenes": 2}
    if method == "external":
        return TINY | {"method.command": python(EXAMPLES / "project.py")}
    own = {key: setting["default"] for key, setting in settings_of(method, "synthetic").items()}
    brief = {key: min(own[key], _STEPS) for key in own if key.startswith("method.") and key.endswith("steps")}
    return TINY | brief | ({"method.dino.weight": 0} if "method.dino.weight" in own else {})


@pytest.mark.parametrize("method", METHODS)
def test_a_method_runs_under_each_protocol_that_it_supports_and_is_refused_the_others(method, tmp_path):
    settings = quick(method)
    usable, fits = usable_protocols(method, "synthetic", settings), 0
    assert usable

    def run(protocol, scale):
        is_first = (protocol, scale) == usable[0]
        options = {"protocol": protocol, "scale": scale, "out": tmp_path / "runs", "pictures": is_first}
        return bench.run(method, "synthetic", settings=settings, **options)

    for pairing in {(protocol, scale) for protocol in RUN_PROTOCOLS for scale in SCALES}.difference(usable):
        with pytest.raises(bench.InputError, match=r"cannot answer|has no \w+ scale|lacks the truth"):
            run(*pairing)
    assert not (tmp_path / "runs").exists()

    for protocol, scale in usable:
        record = run(protocol, scale)
        assert not record.failed, (protocol, scale)
        assert record.metrics
        assert all(0 <= value <= 1 for value in record.metrics.values())
        fits += not record.stages["method"].cached
        if not METHODS[method].is_trained:
            assert sum(record.oracle_diagnosis.lost.values()) + record.metrics["miou"] == pytest.approx(1)
    assert fits <= 1 or method == "external" or METHODS[method].is_trained
