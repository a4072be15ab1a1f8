import pytest

from bench.methods.treelift.wording import head_of, is_part_noun


@pytest.mark.parametrize("text", ["Mug Handle", "the duck's beak.", "lid of a can", "chair legs", "leaves", "lens"])
def test_parts(text):
    assert is_part_noun(head_of(text))


@pytest.mark.parametrize("text", ["mug", "mug with a handle", "wheel chair", "can of soup", "杯子", "of", ""])
def test_other_texts(text):
    assert not is_part_noun(head_of(text))
