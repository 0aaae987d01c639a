import json
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
import torch
from torch import nn

from damsl_plugins.backbones import ResNet10Options, TimmOptions, onednn
from damsl_plugins.backbones.hub import HubBackbone
from damsl_plugins.backbones.pooling import centre
from damsl_plugins.backbones.resnet10 import ResNet10
from damsl_plugins.backbones.winograd import use_winograd
from damsl_plugins.finetuners import LoraOptions, RidgeOptions, TuningOptions
from damsl_plugins.finetuners.cut import Runner, cut
from damsl_plugins.finetuners.last_block import LastBlock
from damsl_plugins.finetuners.lora import Lora
from damsl_plugins.finetuners.patch_conv import use_matrix_products
from damsl_plugins.finetuners.ridge import SHARPNESS, Ridge, fit_ridge
from damsl_plugins.geometry import flatten_peaks, unit
from damsl_registry import UserError
from damsl_registry.conformance.toys import ToyBackbone, ToyImages, coloured
from damsl_toolkit import FewShotClassifier

LABELS = torch.arange(4).repeat(3)


def tuned(backbone, **options):
    torch.manual_seed(0)
    finetuner = LastBlock(TuningOptions(**options), backbone, 4)
    return finetuner, finetuner.fit(ToyImages(backbone, coloured(LABELS), copies=1), LABELS)


def test_resnet10_has_the_published_size():
    assert sum(p.numel() for p in ResNet10(ResNet10Options()).parameters()) == 4_905_792


@pytest.mark.parametrize("model", ["resnet18", "convnext_atto", "vit_tiny_patch16_224"])
def test_trunk_then_tail_equals_the_whole_model(model):
    backbone = HubBackbone(TimmOptions(model=model, size=64, pretrained=False)).eval()
    pixels, pieces = torch.randn(2, 3, 64, 64), cut(backbone)
    with torch.no_grad():
        hidden = Runner(pieces.trunk, backbone)(pixels)
        assert Runner(pieces.tail, backbone)(hidden).equal(backbone(pixels))
        torch.testing.assert_close(backbone.depths(pixels)[-1], backbone(pixels))
    assert 0 < len(pieces.tail_parts(backbone)[1]) < len(list(backbone.parameters())) / 2


def test_cutting_a_network_does_not_disturb_one_that_another_thread_runs():
    other, pixels, seen = ToyBackbone().eval(), torch.randn(2, 3, 16, 16), []

    class Interrupted(ToyBackbone):
        def forward(self, pixels_or_proxy):
            with ThreadPoolExecutor(1) as pool:
                seen.append(pool.submit(other, pixels).result())
            return super().forward(pixels_or_proxy)

    backbone = Interrupted()
    assert cut(backbone).tail_parts(backbone)[0] == [backbone.late]
    assert seen[0].equal(other(pixels))
    assert backbone.training


def test_a_tail_with_nothing_to_tune_is_refused():
    backbone = ResNet10(ResNet10Options(size=16, width=8, tail="global_pool")).eval()
    with pytest.raises(UserError, match="no weights to tune"):
        tuned(backbone)


def transformer(model="test_vit"):
    torch.manual_seed(0)
    return HubBackbone(TimmOptions(model=model, size=32, pretrained=False)).eval()


@pytest.mark.parametrize("model", ["test_vit", "eva02_tiny_patch14_224"])
def test_lora_equals_the_whole_network_with_its_updates_merged(model):
    backbone = transformer(model).requires_grad_(False)
    images = ToyImages(backbone, coloured(LABELS, 32))
    lora = Lora(LoraOptions(blocks=2, rank=2, alpha=6, epochs=1, lr=0.01), backbone, 4)
    torch.testing.assert_close(lora.score(images).features[0], images.features()[-1])
    lora.fit(images, LABELS)
    merged = deepcopy(backbone)
    attention = [block.attn for block in merged.model.blocks[-2:]]
    layers = [layer for attn in attention for layer in (attn.qkv, attn.proj)]
    for layer, update in zip(layers, lora.updates, strict=True):
        assert update.b.abs().max() > 0
        layer.weight += 3 * (update.b @ update.a).detach()
    expected = merged(backbone.normalise(images.pixels))
    torch.testing.assert_close(lora.score(images).features[0], expected, rtol=1e-4, atol=1e-4)
    assert {key.partition(".")[0] for key in lora.state_dict()} == {"updates", "classifier"}


def test_lora_refuses_a_network_without_attention():
    with pytest.raises(UserError, match="this backbone has none"):
        Lora(LoraOptions(), ToyBackbone(), 4)


@pytest.mark.parametrize(
    ("kernel", "stride", "padding"), [(3, 1, 1), (3, 2, 1), (1, 2, 0), ((2, 3), 1, (0, 2))]
)
def test_matrix_products_equal_the_convolution(kernel, stride, padding):
    plain = nn.Conv2d(5, 6, kernel, stride, padding).double()
    use_matrix_products(fast := deepcopy(plain))
    pixels, found = torch.randn(3, 5, 7, 4, dtype=torch.double, requires_grad=True), []
    for conv in (plain, fast):
        output = conv(pixels)
        found.append([output, *torch.autograd.grad(output.square().sum(), [pixels, conv.weight])])
    assert type(fast) is not nn.Conv2d
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("size", [(4, 4), (7, 9), (40, 36)])
def test_winograd_equals_the_convolution_and_follows_new_weights(size):
    plain = nn.Conv2d(64, 70, 3, padding=1, bias=False).requires_grad_(False)
    use_winograd(fast := deepcopy(plain))
    pixels = torch.randn(3, 64, *size)
    for _ in range(2):
        with torch.no_grad():
            assert 0 < (fast(pixels) - plain(pixels)).abs().max() < 1e-4
        plain.reset_parameters()
        fast.load_state_dict(plain.state_dict())


@pytest.fixture
def with_onednn(monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("This build of torch has no oneDNN.")
    monkeypatch.setattr(onednn, "HAS_AVX512", True)


def test_onednn_gives_torchs_products_and_gradients(with_onednn):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((7, 33), (20, 33), (20,))]
    found = []
    for linear in (nn.functional.linear, onednn.linear):
        output = linear(*inputs)
        found.append([output, *torch.autograd.grad(output.square().sum(), inputs)])
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize("shape", [(33,), (0, 33), (5, 33), (2, 4, 3, 33)])
def test_a_linear_layer_on_onednn_equals_torchs(with_onednn, shape, reduced):
    torch.manual_seed(0)
    plain = nn.Linear(33, 20)
    onednn.use_onednn(fast := deepcopy(plain))
    assert type(fast) is not nn.Linear
    rows = torch.randn(*shape, 2)[..., 0]  # Not contiguous.
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, reduced):
        torch.testing.assert_close(fast(rows), plain(rows))


def test_the_fast_path_learns_what_the_plain_one_does():
    backbone = ToyBackbone().eval()
    settings = {"batch_norm": "source", "lr": 1e-3}
    fast, plain = (tuned(backbone, optimized=flag, **settings)[1] for flag in (True, False))
    torch.testing.assert_close(fast.scores, plain.scores, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("mode", "expected"), [("source", set()), ("tuned", {"late"}), ("support", {"early", "late"})]
)
def test_only_the_tail_is_tuned_and_statistics_follow_the_option(mode, expected):
    backbone = ToyBackbone().eval()
    before, after = backbone.state_dict(), tuned(backbone, batch_norm=mode)[0].tuned.state_dict()
    changed = [name for name in before if not before[name].equal(after[name])]
    assert {name.split(".")[0] for name in changed if name.endswith("weight")} == {"late"}
    assert {name.split(".")[0] for name in changed if name.endswith("running_mean")} == expected


def test_the_trunk_runs_once_per_view():
    backbone, seen = ToyBackbone().eval(), []
    backbone.n_feature  # noqa: B018
    backbone.early.register_forward_hook(lambda module, given, output: seen.append(len(output)))
    tuned(backbone, epochs=4)
    assert sum(seen) == 2 * len(LABELS)


def test_bfloat16_stays_close_to_float32():
    backbone = ToyBackbone().eval()
    exact = tuned(backbone)[1].scores
    backbone.precision = torch.bfloat16
    rounded = tuned(backbone)[1].scores
    assert 0 < (exact - rounded).abs().max() < 0.5


@pytest.mark.parametrize(("copies", "size"), [(1, 40), (3, 40), (3, 6)])
def test_ridge_scores_equal_refitting_without_the_image_and_its_copies(copies, size):
    torch.manual_seed(copies)
    labels = torch.tensor([0, 0, 0, 1, 1, 2])
    views = torch.randn(6, copies, size)
    centre, weight, scores = fit_ridge(views, labels, 3, 0.3)
    inputs = unit(flatten_peaks(views) - centre)
    targets = nn.functional.one_hot(labels)[:, None].expand(-1, copies, -1) - 1 / 3
    shares = (2 / labels.bincount()[labels] / copies)[:, None, None]
    for index in range(5):
        others = torch.arange(6) != index
        weighted = (shares * inputs)[others].flatten(0, 1).T
        gram = weighted @ inputs[others].flatten(0, 1) + 0.3 * torch.eye(size)
        refitted = torch.linalg.solve(gram, weighted @ targets[others].flatten(0, 1))
        torch.testing.assert_close(
            scores[index], SHARPNESS * inputs[index, 0] @ refitted, rtol=0, atol=1e-3
        )
    torch.testing.assert_close(scores[5], SHARPNESS * inputs[5, 0] @ weight)


@pytest.mark.parametrize(("kind", "options"), [(Ridge, RidgeOptions), (LastBlock, TuningOptions)])
def test_keeping_some_scores_changes_neither_them_nor_the_fit(kind, options):
    backbone, labels, kept = ToyBackbone().eval(), torch.tensor([0, 1, 0, 2, 1, 0]), [1, 3, 5]
    support = ToyImages(backbone, coloured(labels), copies=2)
    whole, sparing = (kind(options(), backbone, 3) for _ in range(2))
    sparing.load_state_dict(whole.state_dict())
    torch.manual_seed(0)
    expected = whole.fit(support, labels).only(kept)
    torch.manual_seed(0)
    torch.testing.assert_close(vars(sparing.fit_and_keep(support, labels, kept)), vars(expected))
    torch.testing.assert_close(sparing.state_dict(), whole.state_dict())


def test_poolings_stand_side_by_side_and_leave_the_output_alone():
    plain = ResNet10(ResNet10Options(size=32, width=8, depths=[1])).eval()
    pooled = ResNet10(ResNet10Options(size=32, width=8, depths=[1], pooling=["spread", "mean"]))
    pooled.eval().load_state_dict(plain.state_dict())
    pixels = torch.randn(2, 3, 32, 32)
    (mean, output), (both, same) = plain.depths(pixels), pooled.depths(pixels)
    (maps,) = plain.model.forward_intermediates(pixels, indices=[1], intermediates_only=True)
    torch.testing.assert_close(both, torch.cat([maps.std((2, 3), correction=0), mean], 1))
    assert same.equal(output)


def test_centre_pooling_is_a_mean_that_favours_the_middle():
    weights = centre(torch.eye(35).view(1, 35, 5, 7)).view(5, 7)
    assert float(weights.sum()) == pytest.approx(1)
    assert weights.max() == weights[2, 3] > 5 * weights[0, 0] > 0


def test_a_model_with_lora_and_dn4_is_saved_and_answers_as_before(tmp_path):
    backbone = {"name": "timm", "model": "test_vit", "size": 32, "pretrained": False}
    encoder = {"backbone": backbone, "finetuner": {"name": "lora", "epochs": 1}}
    images = list(coloured(LABELS, 32))
    for head in ("linear-ensemble", "dn4"):
        (tmp_path / "vit.yaml").write_text(json.dumps({"encoders": [encoder], "head": head}))
        fitted = FewShotClassifier("vit.yaml").fit(images[:8], LABELS[:8].tolist())
        fitted.save(f"{head}.damsl")
        loaded = FewShotClassifier.load(f"{head}.damsl")
        assert list(loaded.predict(images[8:])) == LABELS[8:].tolist()
        assert loaded.predict_proba(images[8:]) == pytest.approx(fitted.predict_proba(images[8:]))
