"""Losses for semantic segmentation."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import cross_entropy


def segmentation_loss(logits: Float[Tensor, "n classes"], labels: Int[Tensor, "n"], lovasz: bool) -> Float[Tensor, ""]:
    """Cross-entropy, plus Lovász-softmax if asked. Label -1 is ignored; with no other label the loss is zero."""
    labelled = (labels >= 0).nonzero()[:, 0]
    logits, labels = logits.index_select(0, labelled).float(), labels[labelled].long()
    if not len(labels):
        return logits.sum()
    loss = cross_entropy(logits, labels)
    return loss + lovasz_softmax(logits.softmax(1), labels) if lovasz else loss


def lovasz_softmax(probabilities: Float[Tensor, "n classes"], labels: Int[Tensor, "n"]) -> Float[Tensor, ""]:
    """The convex extension of 1 - IoU (Berman et al., 2018), averaged over the classes that are present."""
    present = labels.unique()
    is_member = labels == present[:, None]
    errors = (is_member.to(probabilities.dtype) - probabilities.T.index_select(0, present)).abs()
    with torch.no_grad():
        order = _worst_first(errors)
        found = is_member.gather(1, order).cumsum(1, dtype=errors.dtype)
        wrong = torch.arange(1, len(labels) + 1, device=labels.device, dtype=errors.dtype)
        jaccard = wrong / (found[:, -1:] + wrong - found)
        weights = torch.empty_like(errors).scatter_(1, order, jaccard.diff(prepend=jaccard.new_zeros(len(present), 1)))
    return (errors * weights).sum() / len(present)


def _worst_first(errors: Float[Tensor, "classes n"]) -> Int[Tensor, "classes n"]:
    if errors.device.type != "cpu":
        return errors.argsort(descending=True, stable=True)
    # NumPy sorts integers with SIMD, many times faster than torch. Floats of one sign order as their bits do.
    keys = -errors.float().numpy().view(np.int32).astype(np.int64) << 32 | np.arange(errors.shape[1])
    keys.sort()
    return torch.from_numpy(keys & 0xFFFFFFFF)
