import errno
from argparse import Namespace
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import pytest
import timm
import torch
from conftest import TINY
from safetensors.torch import save_file
from torch import nn

from damsl_plugins.backbones import (
    Conv4Options,
    ResNet10Options,
    ResNet12Options,
    TimmOptions,
    download,
)
from damsl_plugins.backbones.conv4 import Conv4
from damsl_plugins.backbones.hub import HubBackbone
from damsl_plugins.backbones.resnet10 import ResNet10
from damsl_plugins.backbones.resnet12 import ResNet12
from damsl_plugins.finetuners.cut import cut
from damsl_registry import UserError
from damsl_registry.contracts import Backbone, View
from damsl_registry.weights import WeightsMismatch
from damsl_toolkit.pipeline.torch_files import read_torch_file

SMALL = ResNet10Options(size=32, width=8)


def untrained(model, size=64, **options):
    return HubBackbone(TimmOptions(model=model, size=size, pretrained=False, **options)).eval()


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


def test_conv4_and_resnet12_have_the_published_sizes():
    with torch.device("meta"):
        conv4, resnet12 = Conv4(Conv4Options()), ResNet12(ResNet12Options())
    assert (count(conv4.parameters()), conv4.n_feature) == (113_088, 1600)
    assert (count(resnet12.parameters()), resnet12.map_shape) == (12_424_320, (640, 5, 5))


def test_maps_are_what_the_output_is_pooled_from():
    pixels = torch.randn(2, 3, 64, 64)
    cnn = ResNet10(ResNet10Options(size=64, width=8)).eval()
    torch.testing.assert_close(cnn.maps(pixels).mean((2, 3)), cnn(pixels))
    vit = untrained("test_vit")
    patches = vit.model.forward_features(pixels)[:, 1:]
    torch.testing.assert_close(vit.maps(pixels), patches.mT.unflatten(2, (4, 4)))
    with pytest.raises(UserError, match="has no feature maps"):
        Backbone(None).maps(pixels)


def test_separate_poolings_are_the_same_features_as_depths_of_their_own():
    options = SMALL.model_copy(update={"depths": (2, 3), "pooling": ("spread", "mean")})
    joined = ResNet10(options).eval()
    apart = ResNet10(options.model_copy(update={"separate": True})).eval()
    apart.load_weights(joined.state_dict())
    pixels = torch.randn(2, 3, 32, 32)
    assert (joined.depth_sizes, apart.depth_sizes) == ([32, 64, 64], [16, 16, 32, 32, 64])
    assert torch.cat(apart.depths(pixels), 1).equal(torch.cat(joined.depths(pixels), 1))


def test_a_resize_rule_reaches_the_view_and_an_unknown_one_is_refused():
    assert Conv4(Conv4Options(resize="short-side")).view.resize == "short-side"
    with pytest.raises(UserError, match="Did you mean 'short-side'"):
        View(resize="short_side")


@pytest.mark.parametrize(
    ("model", "start"),
    [
        ("densenet121", "features.transition3"),
        ("repvgg_a0", "stages.3"),
        ("legacy_xception", "block12"),
        ("vgg11", "features.15"),
        ("test_nfnet", "stages.3"),
        ("mobilenetv3_small_050", "blocks.4"),
        ("resnet18", "layer4"),
    ],
)
def test_the_tail_is_the_last_stage(model, start):
    with torch.device("meta"):
        backbone = untrained(model)
    assert backbone.tail_start == f"model.{start}"
    modules, tuned = cut(backbone).tail_parts(backbone)
    assert any(isinstance(inner, nn.Conv2d) for module in modules for inner in module.modules())
    assert count(backbone.parameters()) / 10 < count(tuned) < count(backbone.parameters())


@pytest.mark.parametrize(
    ("model", "size"),
    [
        ("hiera_tiny_224", 64),
        ("crossvit_9_240", 240),
        ("mixer_s32_224", 64),
        ("levit_128s", 64),
        ("cait_xxs24_224", 32),
    ],
)
def test_unusual_timm_models_give_depths_and_maps(model, size):
    with torch.device("meta"):
        backbone = untrained(model, size)
    assert len(backbone.depth_sizes) > 1
    assert backbone.depth_sizes[-1] == backbone.n_feature
    assert len(backbone.map_shape) == 3


def test_a_size_that_a_model_cannot_take_is_refused_with_its_own():
    with torch.device("meta"), pytest.raises(UserError, match=r"at 16 px.*`size: 224`"):
        untrained("vgg11", 16)  # Its fifth pooling has one pixel left to halve.


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """An empty cache, and a hub that raises `hub.error` or serves `hub.file`."""
    stand_in = SimpleNamespace(error=None, file=tmp_path / "c0ffee" / download.FILE, asked=[])
    stand_in.file.parent.mkdir()

    def fetch(repository, name, revision):
        stand_in.asked.append(revision)
        if stand_in.error:
            raise stand_in.error
        return stand_in.file

    monkeypatch.setattr(download, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(download, "hf_hub_download", fetch)
    return stand_in


def answered(status, wrapped=False):
    error = OSError("HTTP error")
    error.response = SimpleNamespace(status_code=status)
    if not wrapped:
        return error
    outer = FileNotFoundError("Check your connection")
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (answered(401), r"refused access \(401\)"),
        (answered(403, wrapped=True), r"refused access \(403\)"),
        (answered(404), r"has no model.safetensors .*\(404\)"),
        (answered(503, wrapped=True), "answered 503"),
        (OSError(errno.ENOSPC, "full"), "The disk that holds .* is full"),
        (RuntimeError("No space left on device (os error 28)"), "is full"),
        (PermissionError(errno.EACCES, "denied"), "cannot be written"),
        (ConnectionError(), "Connect to the network"),
    ],
)
def test_a_failed_download_is_named_for_what_it_is(error, message, hub):
    hub.error = error
    with pytest.raises(UserError, match=message) as raised:
        HubBackbone(TimmOptions(model="resnet18.tv_in1k"))
    assert ("Connect to" in str(raised.value)) == isinstance(error, ConnectionError)


def test_hub_weights_are_pinned_and_their_revision_is_kept(hub):
    timm_file(hub.file, "test_resnet")
    assert HubBackbone(TimmOptions(model="test_resnet", size=32)).revision == "c0ffee"
    download.weights_file("resnet18", "timm/resnet18.tv_in1k", None)
    download.weights_file("resnet18", "timm/resnet18.tv_in1k", "beef")
    assert hub.asked == [None, download.PINNED["timm/resnet18.tv_in1k"], "beef"]


def timm_file(path, model):
    weights = timm.create_model(model).state_dict()
    save_file(weights, path)
    return weights


@pytest.fixture
def narrow(monkeypatch):
    """Real architectures with few channels and blocks."""
    create = timm.create_model
    sizes = {
        "swin": {"embed_dim": 12, "depths": (1, 1, 1, 1), "num_heads": (1, 1, 1, 1)},
        "cait": {"embed_dim": 8, "depth": 2},
    }

    def create_narrow(name, **arguments):
        return create(name, **arguments, **sizes.get(name.partition("_")[0], {}))

    monkeypatch.setattr(timm, "create_model", create_narrow)


@pytest.mark.parametrize("model", ["swin_tiny_patch4_window7_224", "test_vit"])
def test_a_file_is_resized_as_the_hubs_weights_are(model, hub, narrow):
    weights = timm_file(hub.file, model)
    from_hub, from_file = HubBackbone(TimmOptions(model=model, size=64)), untrained(model)
    from_file.load_weights(weights)
    pixels = torch.randn(2, 3, 64, 64)
    assert from_file(pixels).equal(from_hub.eval()(pixels))


def test_hub_weights_that_cannot_be_resized_are_refused(hub, narrow, monkeypatch):
    # Which families resize their positions depends on timm's release.
    monkeypatch.setattr(timm.models.cait, "checkpoint_filter_fn", lambda weights, model: weights)
    timm_file(hub.file, "cait_xxs24_224")
    with pytest.raises(UserError, match=r"at 64 px.*`size: 224`"):
        HubBackbone(TimmOptions(model="cait_xxs24_224", size=64))


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.module.backbone."])
@pytest.mark.parametrize("build", [lambda: ResNet10(SMALL), lambda: Conv4(Conv4Options(width=4))])
def test_wrapper_prefixes_are_removed(prefix, build):
    first, second = build(), build()
    weights = {prefix + key: tensor for key, tensor in first.state_dict().items()}
    if prefix:
        weights["projector.weight"] = torch.ones(3, 3)
    second.load_weights(weights)
    assert all(map(torch.equal, first.parameters(), second.parameters()))


def test_the_benchmarks_resnet10_names_are_read():
    first, second = ResNet10(SMALL), ResNet10(SMALL)
    model = first.model
    trunk = [model.conv1, model.bn1, nn.ReLU(), nn.MaxPool2d(3)]
    for (block,) in (model.layer1, model.layer2, model.layer3, model.layer4):
        layers = {"C1": block.conv1, "BN1": block.bn1, "C2": block.conv2, "BN2": block.bn2}
        if block.downsample:
            layers |= {"shortcut": block.downsample[0], "BNshortcut": block.downsample[1]}
        trunk.append(nn.ModuleDict(layers))
    feature = nn.ModuleDict({"trunk": nn.Sequential(*trunk)})
    saved = nn.ModuleDict({"feature": feature, "classifier": nn.Linear(64, 200)})
    second.load_weights(saved.state_dict())
    assert all(map(torch.equal, first.parameters(), second.parameters()))


def test_a_mismatch_names_the_keys():
    backbone = ResNet10(SMALL)
    weights = backbone.model.state_dict()
    twice = {
        f"{net}.{key}": value for net in ("student", "teacher") for key, value in weights.items()
    }
    with pytest.raises(WeightsMismatch, match=r"more than once, under student., teacher."):
        backbone.load_weights(twice)
    weights["layer4.1.conv1.weight"] = weights.pop("layer4.0.conv1.weight")
    weights["bn1.bias"] = torch.zeros(5)
    with pytest.raises(WeightsMismatch) as raised:
        backbone.load_weights(weights)
    assert str(raised.value) == (
        "Missing: layer4.0.conv1.weight. Unexpected: layer4.1.conv1.weight. "
        "Of another shape: bn1.bias is [5], not [8]."
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state, other: state,
        lambda state, other: {"epoch": 399, "state": state, "best": torch.tensor(0.8)},
        lambda state, other: {"model_ema": other, "model": state, "args": Namespace(lr=0.1)},
        lambda state, other: {"run": {"net": state}, "optimizer": {"state": {0: other}}},
    ],
)
def test_a_state_dict_is_found_in_a_checkpoint(wrap):
    state, other = (nn.Linear(3, 3).state_dict() for _ in range(2))
    torch.save(wrap(state, other), "file.pth")
    torch.testing.assert_close(read_torch_file(Path("file.pth")), dict(state))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (nn.Linear(1, 1), "could run code"),
        ({"weight": torch.ones(1), "rate": Fraction(1, 2)}, "could run code"),
        ([torch.ones(1)], "holds no state dict"),
        ({name: {"w": torch.ones(1)} for name in ("student", "teacher")}, "student, teacher"),
    ],
)
def test_other_checkpoints_are_refused(content, message):
    torch.save(content, "file.pt")
    with pytest.raises(UserError, match=message):
        read_torch_file(Path("file.pt"))


def test_a_recipe_takes_a_torch_checkpoint(cli, recipe, digits):
    options = {key: value for key, value in TINY.items() if key != "name"}
    weights = ResNet10(ResNet10Options(**options)).model.state_dict()
    save_file(weights, "plain.safetensors")
    torch.save({"state": {f"module.{k}": v for k, v in weights.items()}}, "399.tar")
    Path("cut.PTH").write_bytes(Path("399.tar").read_bytes()[:5000])
    del weights["bn1.bias"]
    torch.save(weights, "short.pt")

    def run(file):
        words = ["--data", digits, "--episodes", 2, "--workers", 1, "--json"]
        return cli("evaluate", recipe(), "--set", f"encoders.0.backbone.weights={file}", *words)

    plain, wrapped = (run(file).json["results"][0] for file in ("plain.safetensors", "399.tar"))
    assert plain["accuracy"] == wrapped["accuracy"]
    assert "short.pt do not fit this backbone. Missing: bn1.bias." in run("short.pt").err
    assert "cut.PTH is damaged" in run("cut.PTH").err
