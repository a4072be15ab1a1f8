import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import one_hot
from torch.testing import assert_close

from bench.nets.losses import lovasz_softmax, segmentation_loss


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_lovasz_of_hard_predictions_is_one_minus_miou(pairs):
    truth, guess = torch.tensor(pairs).T
    ious = [((truth == c) & (guess == c)).sum() / ((truth == c) | (guess == c)).sum() for c in truth.unique()]
    assert_close(lovasz_softmax(one_hot(guess, 4).float(), truth), 1 - torch.stack(ious).mean())


def test_lovasz_gradient_matches_finite_differences():
    logits = torch.randn(12, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: lovasz_softmax(x.softmax(1), torch.arange(12) % 3), logits)


def test_without_labels_the_loss_and_its_gradient_are_zero():
    logits = torch.ones(5, 3, requires_grad=True)
    loss = segmentation_loss(logits, torch.full((5,), -1), lovasz=True)
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()
