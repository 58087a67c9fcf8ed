"""The retrievers' losses. Each gives one value a row."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

_LEFT_OUT = -1e4


def sampled_softmax_loss(positive: Tensor, sampled: Tensor, chances: Tensor, left_out: Tensor) -> Tensor:
    """Logits of shape (rows,) and (rows, samples), where `left_out` marks the samples that are no negative of a row.

    Dividing each sample by its chance of being drawn estimates the whole catalogue's softmax.
    """
    corrected = sampled + torch.where(left_out, _LEFT_OUT, -chances.log())
    return -torch.cat([positive[:, None], corrected], dim=1).log_softmax(dim=1)[:, 0]


def in_batch_softmax_loss(logits: Tensor, own: Tensor, chances: Tensor, left_out: Tensor) -> Tensor:
    """`logits` has one column for each distinct video, and `own` gives each row's. That one is never left out.

    A popular video is a negative in more batches, so each logit loses the log of its video's chance of being in one.
    """
    left_out = left_out.scatter(1, own[:, None], False)
    return cross_entropy(logits + torch.where(left_out, _LEFT_OUT, -chances.log()), own, reduction="none")


def gramian_loss(users: Tensor, videos: Tensor, penalty: float) -> Tensor:
    """Pulls each row's own inner product to 1, and those with all the rows' videos to 0, without forming them."""
    gramian = videos.T @ videos / len(videos)
    return ((users * videos).sum(dim=1) - 1) ** 2 + penalty * ((users @ gramian) * users).sum(dim=1)
