"""Fine-tuning of the backbone's tail alone: the paper's strategy."""

from torch import Tensor, nn

from damsl_plugins.finetuners import TuningOptions
from damsl_plugins.finetuners.cut import cut, run
from damsl_plugins.finetuners.full import Full
from damsl_plugins.finetuners.patch_conv import use_matrix_products
from damsl_registry.contracts import Backbone


class LastBlock(Full):
    """The frozen trunk runs once per view, and only the tail at every step."""

    def __init__(self, options: TuningOptions, backbone: Backbone, n_way: int) -> None:
        self.cut = cut(backbone)
        super().__init__(options, backbone, n_way)
        if options.optimized and backbone.tail_start:
            for module in self.cut.tail_parts(self.tuned)[0]:
                use_matrix_products(module)

    def trainable(self) -> list[nn.Parameter]:
        return self.cut.tail_parts(self.tuned)[1]

    def trunk(self, pixels: Tensor) -> Tensor:
        if not self.options.optimized:
            return super().trunk(pixels)
        with self.tuned.autocast():
            return run(self.cut.trunk, self.tuned, self.tuned.normalise(pixels))

    def tail(self, hidden: Tensor) -> Tensor:
        if not self.options.optimized:
            return super().tail(hidden)
        with self.tuned.autocast():
            return run(self.cut.tail, self.tuned, hidden).float()
