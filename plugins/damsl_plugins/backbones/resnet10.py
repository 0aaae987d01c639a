"""ResNet10s, to be trained by a pretrainer or loaded from a file."""

import timm
from timm.models.resnet import BasicBlock, ResNet
from torch import nn

from damsl_plugins.backbones import ImageOptions, ResNet10Options
from damsl_plugins.backbones.timm_base import TimmBackbone


class ResNet10(TimmBackbone):
    """One basic block in each of four stages: 4,905,792 parameters at the default width."""

    def __init__(self, options: ResNet10Options, pretrained: bool = True) -> None:
        width = options.width
        channels = (width, 2 * width, 4 * width, 8 * width)
        model = ResNet(
            BasicBlock, (1, 1, 1, 1), num_classes=0, channels=channels, zero_init_last=False
        )
        kernel, stride = (3, 1) if options.stem == "small" else (7, 2)
        model.conv1 = nn.Conv2d(3, width, kernel, stride, kernel // 2, bias=False)
        nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out", nonlinearity="relu")
        if width != model.bn1.num_features:  # timm's stem is always 64 wide.
            model.bn1 = nn.BatchNorm2d(width)
            model.layer1 = nn.Sequential(BasicBlock(width, width))
        super().__init__(options, model)


class ResNet10T(TimmBackbone):
    def __init__(self, options: ImageOptions, pretrained: bool = True) -> None:
        super().__init__(options, timm.create_model("resnet10t", num_classes=0))
