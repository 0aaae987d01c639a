"""Vinyals et al. 2016, "Matching Networks for One Shot Learning": the field's small network."""

from torch import Tensor, nn

from damsl_plugins.backbones import Conv4Options
from damsl_registry.contracts import Backbone, View


class Conv4(Backbone):
    """Four blocks that each halve the map. At 84 px the output is 64 x 5 x 5 = 1,600 features."""

    tail_start = "blocks.3"

    def __init__(self, options: Conv4Options, pretrained: bool = True) -> None:
        super().__init__(options)
        self.view = View(options.size, options.zoom, resize=options.resize)
        width = options.width
        self.blocks = nn.Sequential(*(_block(before, width) for before in (3, width, width, width)))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.maps(pixels).flatten(1)

    def maps(self, pixels: Tensor) -> Tensor:
        """[n, width, size // 16, size // 16]"""
        return self.blocks(pixels)

    def depths(self, pixels: Tensor) -> list[Tensor]:
        """The means [n, width] of the second and third blocks, and then the output."""
        second = self.blocks[1](self.blocks[0](pixels))
        third = self.blocks[2](second)
        return [second.mean((2, 3)), third.mean((2, 3)), self.blocks[3](third).flatten(1)]


def _block(before: int, after: int) -> nn.Sequential:
    """The pool comes before the ReLU, which gives the same for a quarter of the work."""
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.MaxPool2d(2), nn.ReLU()
    )
