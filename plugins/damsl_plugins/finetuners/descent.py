"""The gradient descent that `linear`, `full` and `last-block` share."""

from collections.abc import Callable
from math import ceil

import torch
from torch import Tensor, nn, optim

from damsl_plugins.finetuners import LinearOptions
from damsl_plugins.geometry import class_means, unit

INITIAL_SHARPNESS = 5.0


@torch.no_grad()
def start_at_prototypes(classifier: nn.Linear, features: Tensor, labels: Tensor) -> None:
    """Make the classifier score the cosine to each centred class mean, up to a factor."""
    means = class_means(features, labels, classifier.out_features)
    centre = means.mean(0)
    radius = (features - centre).norm(dim=1).mean().clamp_min(1e-6)
    classifier.weight.copy_(unit(means - centre) * INITIAL_SHARPNESS / radius)
    classifier.bias.copy_(-classifier.weight @ centre)


def descend(
    options: LinearOptions,
    classifier: nn.Linear,
    views: Tensor,
    labels: Tensor,
    encode: Callable[[Tensor], Tensor] = lambda features: features,
    encoder_group: dict[str, object] | None = None,
    fused: bool = True,
) -> None:
    """Train on `views`: the clean support set, then each augmented copy of it."""
    head = {"params": classifier.parameters(), "lr": options.classifier_lr}
    groups = [head | {"weight_decay": options.classifier_decay}]
    groups += [encoder_group] if encoder_group else []
    optimizer: optim.Optimizer
    if options.optimizer == "adam":
        optimizer = optim.Adam(groups, fused=fused or None)
    else:
        groups[0] |= {"momentum": 0.9, "dampening": 0.9}
        optimizer = optim.SGD(groups)
    n_support = len(labels)
    again = torch.arange(n_support).repeat(options.clean_copies - 1)
    epoch = torch.cat([again, torch.arange(len(views))])
    n_batch = min(ceil(len(epoch) / options.batch_size), len(epoch) // 2)
    for _ in range(options.epochs):
        for batch in epoch[torch.randperm(len(epoch))].tensor_split(n_batch):
            logits = classifier(encode(views[batch]))
            nn.functional.cross_entropy(logits, labels[batch % n_support]).backward()
            optimizer.step()
            optimizer.zero_grad()
