import pytest

from bench.errors import InputError
from bench.methods.treegs.config import TreeGaussianConfig


def test_typed_text_becomes_the_settings_type():
    changed = TreeGaussianConfig().changed({"csd": "False", "local_stage.rate": "1e-2", "cascade": "whole, part"})
    assert (changed.csd, changed.local_stage.rate, changed.cascade) == (False, 0.01, ("whole", "part"))
    assert changed.local_stage.steps == TreeGaussianConfig().local_stage.steps


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"clusters.root": 3}, "Did you mean 'clusters.roots'"),
        ({"roots": 3}, "Did you mean 'clusters.roots'"),
        ({"clusters.roots": "many"}, "clusters.roots=many"),
        ({"clusters.roots": "0"}, "greater than 0"),
        ({"clusters.noise": "nan"}, "finite"),
        ({"cascade": "part,whole"}, "from whole to subpart"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        TreeGaussianConfig().changed(changes)
