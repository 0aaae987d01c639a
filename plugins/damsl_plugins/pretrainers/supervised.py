"""Supervised pre-training."""

from torch import nn

from damsl_plugins.pretrainers.optimizer import make_optimizer, step
from damsl_registry.contracts import Backbone, Pretrainer, TrainingContext


class Supervised(Pretrainer):
    """Cross-entropy through a linear classifier, which is then thrown away."""

    def train(self, backbone: Backbone, context: TrainingContext) -> None:
        classifier = nn.Linear(backbone.n_feature, context.n_class).to(backbone.device)
        optimizer = make_optimizer(self.options, [*backbone.parameters(), *classifier.parameters()])
        for _ in context.epochs(self.options.epochs, optimizer, classifier):
            for pixels, labels in context.batches(self.options.batch_size, self.options.least_crop):
                with backbone.autocast():
                    loss = nn.functional.cross_entropy(classifier(backbone(pixels)), labels)
                context.log(loss)
                loss.backward()
                step(self.options, optimizer, context.progress)
