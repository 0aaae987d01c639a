"""Images that are deeper than 8 bits, have other bands, or come in other containers."""

import csv
import io
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, TiffImagePlugin
from sklearn.datasets import load_sample_image

import damsl_toolkit
from damsl_toolkit import FewShotClassifier, UserError
from damsl_toolkit.data import rasters
from damsl_toolkit.data.datasets import open_data
from damsl_toolkit.data.decoding import Decoding
from damsl_toolkit.data.pictures import SAMPLE, Picture, reading_notes
from damsl_toolkit.runtime.workspace import Workspace

SCENE = load_sample_image("china.jpg")
PHOTO = np.array(Image.fromarray(SCENE).resize((48, 40)))
GREY = PHOTO[..., 1]


def shown(source, bands=None):
    return np.asarray(Picture(source, "", Decoding.of_bands(bands)).open(64)).astype(int)


def gap(found, expected):
    return np.abs(found - np.atleast_3d(expected)).max()


def bits(pixels, depth):
    return (pixels * ((2**depth - 1) / 255)).round().astype(np.uint16)


def tiff(values, name="image.tif", **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(name, values, **options)
    return name


def tiff_bytes(values):
    file = io.BytesIO()
    tifffile.imwrite(file, values, photometric="rgb" if values.ndim == 3 else "minisblack")
    return file.getvalue()


def as_dataset(images):
    data = open_data(Workspace.open(), [(image, 0) for image in images])
    return [np.asarray(data.picture(index).open(64)).astype(int) for index in range(len(data))]


def crops(random, count):
    corners = random.integers((0, 0), (227, 440), (count, 2))
    return [SCENE[top : top + 200 : 10, left : left + 200 : 10] for top, left in corners]


FORMS = {
    "8-bit file": imagecodecs.png_encode,
    "8-bit file object": lambda pixels: io.BytesIO(tiff_bytes(pixels)),
    "PIL image": Image.fromarray,
    "16-bit array": lambda pixels: bits(pixels, 16),
    "16-bit PNG": lambda pixels: imagecodecs.png_encode(bits(pixels, 16)),
    "12-bit PNG": lambda pixels: imagecodecs.png_encode(bits(pixels, 12)),
    "12-bit TIFF": lambda pixels: tiff_bytes(bits(pixels, 12)),
    "12-bit JPEG 2000": lambda pixels: imagecodecs.jpeg2k_encode(bits(pixels, 12), level=0),
    "float array": lambda pixels: pixels / 255,
    "float TIFF": lambda pixels: tiff_bytes(pixels.astype(np.float32) / 255),
    "0-255 tensor": lambda pixels: torch.tensor(np.atleast_3d(pixels)).permute(2, 0, 1).float(),
    "long array": lambda pixels: pixels.astype(np.int64),
}


@pytest.mark.parametrize("seed", range(4))
def test_the_same_picture_gets_the_same_answer_in_every_form(seed, recipe):
    random = np.random.default_rng(seed)
    pictures = [np.ascontiguousarray(crop) for crop in crops(random, 10)]
    if seed % 2:
        pictures = [np.ascontiguousarray(picture[..., 1]) for picture in pictures]
    colour = [np.dstack([picture] * 3) if picture.ndim == 2 else picture for picture in pictures]
    classifier = FewShotClassifier(recipe(), inductive=seed < 2).fit(colour[:6], [0, 1, 2] * 2)
    expected = classifier.predict_proba(colour[6:])
    for name, form in FORMS.items():
        found = classifier.predict_proba(list(map(form, pictures[6:])))
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=name)
    for name in random.choice(list(FORMS), 3, replace=False):
        given = list(map(FORMS[name], pictures))
        classifier.fit(given[:6], [0, 1, 2] * 2)
        for queries in (given[6:], colour[6:]):
            found = classifier.predict_proba(queries)
            np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=name)


def test_a_stray_pixel_or_a_dark_frame_leaves_an_image_as_its_neighbours():
    hot, dark = bits(GREY, 12), bits(GREY // 20, 12)
    hot[0, 0] = 4096
    plain, found_hot, found_dark = as_dataset([bits(GREY, 12), hot, dark])
    assert gap(plain, GREY) == gap(found_hot[1:], GREY[1:]) == gap(found_dark, GREY // 20) == 0
    overshot = np.where(PHOTO > 250, 255.00005, PHOTO).astype(np.float32)
    assert gap(shown(overshot), np.where(PHOTO > 250, 255, PHOTO)) == 0


@pytest.mark.parametrize("stray", [1.25, 30, -9999, np.nan, np.inf, np.finfo(np.float32).min])
def test_reflectance_with_a_stray_value_is_otherwise_as_it_is(stray):
    values = PHOTO.astype(np.float32) / 255
    values[0, 0] = stray
    for source in (values, tiff(values, photometric="rgb")):
        assert gap(shown(source)[1:], PHOTO[1:]) == 0


def test_a_wide_border_of_no_data_is_black():
    values = GREY.astype(np.float32) / 255
    values[:25] = -9999
    assert (gap(shown(values)[25:], GREY[25:]), shown(values)[:25].max()) == (0, 0)


def test_signed_images_share_one_range():
    scan = GREY.astype(np.int16) * 8 - 1000
    whole, darker = as_dataset([scan, np.minimum(scan, 0)])
    assert (whole.min(), whole.max()) == (0, 255)
    assert (whole == darker)[scan < 0].all()


def test_a_model_keeps_its_scale_and_knows_other_units(recipe):
    pictures = crops(np.random.default_rng(0), 6)
    dark, labels = pictures[0] // 20, [0, 1] * 3
    eight = FewShotClassifier(recipe(), inductive=True).fit(pictures, labels)
    FewShotClassifier(recipe()).fit([bits(own, 12) for own in pictures], labels).save("m.damsl")
    twelve = FewShotClassifier.load("m.damsl", inductive=True)
    for given, meant in [(bits(dark, 12), dark), (bits(pictures[1], 16), pictures[1])]:
        np.testing.assert_allclose(
            twelve.predict_proba([given]), eight.predict_proba([meant]), atol=1e-4
        )


def test_tiffs_as_instruments_write_them():
    deep = bits(PHOTO, 12)
    planes = {"photometric": "rgb", "planarconfig": "separate"}
    assert gap(shown(tiff(deep, compression="lzw")), PHOTO) == 0
    assert gap(shown(tiff(np.moveaxis(deep, 2, 0), **planes)), PHOTO) == 0
    assert gap(shown(tiff(deep, bigtiff=True, byteorder=">")), PHOTO) == 0
    assert gap(shown(tiff(65535 - bits(GREY, 16), photometric="miniswhite")), GREY) == 0
    for values in (deep, bits(GREY, 12)):
        turned = tiff(np.rot90(values), extratags=[(274, "H", 1, 6)])
        assert gap(shown(turned), shown(values)) == 0


@pytest.mark.parametrize("deepen", [np.asarray, lambda pixels: bits(pixels, 12)])
def test_an_infrared_band_is_not_taken_for_transparency(deepen):
    four = deepen(np.dstack([PHOTO, GREY[::-1] // 2 + 20]))
    for source in (four, tiff(four)):
        with pytest.raises(UserError, match=r"such as infrared.*--bands"):
            shown(source)
        assert gap(shown(source, [1, 2, 3]), PHOTO) == 0
    cut_out = np.dstack([PHOTO, np.where(GREY > 99, 255, 0).astype(np.uint8)])
    assert gap(shown(tiff(deepen(cut_out))), np.where(GREY[..., None] > 99, PHOTO, 255)) == 0


def test_an_8_bit_png_keeps_its_alpha_but_a_doubt_is_told():
    Image.fromarray(np.dstack([PHOTO, GREY // 2])).save("four.png")
    assert "--bands 1,2,3" in reading_notes([Picture("four.png", "")])[0]
    assert gap(shown("four.png", [1, 2, 3]), PHOTO) == 0


def thirteen(pixels):
    values = np.full((*pixels.shape[:2], 13), 60_000, np.uint16)
    values[..., [3, 2, 1]] = bits(pixels, 12)
    return values


def test_thirteen_bands_are_chosen_from_in_any_layout():
    last, first = thirteen(PHOTO), np.moveaxis(thirteen(PHOTO), 2, 0)
    files = [
        tiff(last, "pixels.tif", photometric="minisblack", planarconfig="contig"),
        tiff(first, "planes.tif", photometric="minisblack", planarconfig="separate"),
        tiff(last, "array.tif"),
    ]
    for source in (*files, last, torch.tensor(first.astype(np.int32))):
        with pytest.raises(UserError, match=r"it has 13 bands.*--bands"):
            shown(source)
        assert gap(shown(source, [4, 3, 2]), PHOTO) == 0
    assert gap(shown(tiff(first), [3]), GREY) == 0
    with pytest.raises(UserError, match="band 14 is chosen, but it has only 13"):
        shown(last, [14])
    for bands in ([0], [1, 2], "432"):
        with pytest.raises(UserError, match="one band or three"):
            shown(last, bands)


def test_bands_travel_with_the_model_and_key_the_stored_features(cli, recipe):
    pictures = crops(np.random.default_rng(0), 8)
    for number, picture in enumerate(pictures):
        tiff(thirteen(picture), f"deep/{number % 2}/{number}.tif", planarconfig="contig")
        tiff(picture, f"plain/{number % 2}/{number}.tif")
    for data, words in (("deep", ["--bands", "4,3,2"]), ("plain", [])):
        cli("fit", data, "-o", "m.damsl", "--recipe", recipe(), "--no-validate", *words)
        assert cli("predict", "m.damsl", data, "-o", f"{data}.csv", "--html", "a.html").code == 0
    deep, plain = (
        np.array([row[2:] for row in csv.reader(Path(name).read_text().splitlines()[1:])], float)
        for name in ("deep.csv", "plain.csv")
    )
    np.testing.assert_allclose(deep, plain, atol=1e-4)
    shape = {"ways": 2, "shots": 2, "queries": 2, "episodes": 2, "workers": 1}
    first, second = (
        damsl_toolkit.evaluate(recipe(), "deep", bands=bands, **shape)[0]
        for bands in ([4, 3, 2], [2])
    )
    assert first.content_fingerprint != second.content_fingerprint


def test_further_pages_are_told_and_overviews_are_not():
    pages = [Image.fromarray(GREY), Image.fromarray(255 - GREY)]
    for name in ("pages.tif", "frames.gif"):
        pages[0].save(name, save_all=True, append_images=pages[1:])
        assert gap(shown(name), GREY) == 0
        assert "only the first is read" in reading_notes([Picture(name, "")])[0]
    with tifffile.TiffWriter("pyramid.tif") as file:
        file.write(PHOTO)
        file.write(PHOTO[::2, ::2], subfiletype=1)
    assert reading_notes([Picture("pyramid.tif", "")]) == []


def dicom(name, values, interpretation):
    pydicom = pytest.importorskip("pydicom")
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.7", "1.2.3"
    file.set_pixel_data(values, interpretation, 12)
    file.save_as(name, enforce_file_format=True)
    return name


def test_dicom_is_read_or_its_extra_is_named(monkeypatch):
    assert gap(shown(dicom("IM0001", bits(GREY, 12), "MONOCHROME2")), GREY) == 0
    assert gap(shown(dicom("a.dcm", 4095 - bits(GREY, 12), "MONOCHROME1")), GREY) == 0
    film = dicom("film.dcm", np.stack([bits(GREY, 12)] * 2), "MONOCHROME2")
    assert "only the first" in reading_notes([Picture(film, "")])[0]
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(UserError, match=r"damsl-toolkit\[dicom\]"):
        shown("a.dcm")


def test_heic_is_read_or_its_extra_is_named(monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(Image.fromarray(PHOTO)).save("a.heic", quality=95)
    assert np.abs(shown("a.heic") - PHOTO).mean() < 5
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UserError, match=r"damsl-toolkit\[heic\]"):
        shown("a.heic")


@pytest.mark.parametrize("size", [(300, 200), (513, 511), (1030, 700)])
def test_a_jpeg_s_square_does_not_depend_on_the_others_that_are_wanted(size):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(noise).save("noise.jpg")
    picture, sides = Picture("noise.jpg", "noise"), [30, 32, 44, 64, 128, 160]
    together = picture.squares([(side, "square") for side in sides])
    assert all(own.equal(picture.pixels(side)) for side, own in zip(sides, together, strict=True))


def test_a_jpeg_with_a_faulty_tag_is_read_upright():
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[274] = 6
    tags[283] = 72
    tags[305] = "72 dpi"
    block = b"Exif\0\0II*\0\x08\0\0\0" + tags.tobytes(8)
    block = block.replace(b"\x31\x01\x02\0", b"\x1a\x01\x02\0")  # The text becomes XResolution.
    Image.fromarray(np.rot90(PHOTO)).save("a.jpg", exif=block, quality=95)
    assert Image.open("a.jpg").getexif()[282] == "72 dpi"
    assert np.abs(shown("a.jpg") - PHOTO).mean() < 5


def test_bytes_and_file_objects_are_the_file():
    Image.fromarray(PHOTO).save("a.jpg")
    with open("a.jpg", "rb") as file:
        for source in (Path("a.jpg").read_bytes(), file, file):
            assert Picture(source, "").digest == Picture("a.jpg", "").digest
            assert gap(shown(source), shown("a.jpg")) == 0
    with open("a.jpg", encoding="latin-1") as file, pytest.raises(UserError, match="'rb'"):
        Picture(file, "")


def test_the_short_side_rule_keeps_proportions_and_squares_do_not_affect_each_other():
    wide = np.zeros((20, 60, 3), np.uint8)
    wide[:, 16:44] = 200
    assert Picture(wide, "").pixels(10, "short-side").unique().tolist() == [200]
    assert Picture(wide, "").pixels(10)[:, 0].max() == 0
    Image.fromarray(SCENE).save("a.jpg")
    picture, shapes = Picture("a.jpg", ""), [(224, "square"), (32, "short-side"), (32, "square")]
    for square, shape in zip(picture.squares(shapes), shapes, strict=True):
        assert square.equal(picture.pixels(*shape))


def test_only_a_sample_of_a_folder_is_opened_to_find_its_scale(digits, monkeypatch):
    opened, stream = [], rasters._stream
    monkeypatch.setattr(rasters, "_stream", lambda path: opened.append(path) or stream(path))
    data = open_data(Workspace.open(), digits)
    assert not opened
    assert (data.decoding, len(opened)) == (Decoding(), SAMPLE)
