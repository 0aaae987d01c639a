from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from damsl_registry import UserError, columns
from damsl_registry.left_out import LeftOut
from damsl_toolkit.cli import options as o
from damsl_toolkit.cli.data_options import Bands, ImagePaths, parse_bands, print_notes

if TYPE_CHECKING:
    from damsl_toolkit.apply.model import Model
    from damsl_toolkit.apply.reading import Backbones
    from damsl_toolkit.data.decoding import Decoding
    from damsl_toolkit.data.pictures import Picture

MOST_IMAGES = 2000
"""A page of so many is 50 MB."""
PAGES = (".html", ".htm")
CHECKING_SEED = 10**9
"""Fixed, so that asking for more images gives the same ones first. No other sample has it."""


def suggest(
    paths: ImagePaths,
    output: o.Output,
    count: Annotated[
        int, Option("--count", "-n", min=1, max=MOST_IMAGES, help="How many images.")
    ] = 20,
    model: Annotated[
        Path | None, Option(help="From `fit` on the labels so far. Leave it out at first.")
    ] = None,
    random: Annotated[
        bool, Option("--random", help="Choose at random, to check a model with `assess`.")
    ] = False,
    recipe: Annotated[
        str | None, Option(help="Whose backbones to use without a model. [default: standard]")
    ] = None,
    bands: Bands = None,
    plugins: o.Plugins = None,
    device: o.Device = "auto",
) -> None:
    """Choose images to label. Writes a page to label them on (.html), or a list to fill in (.csv).

    Example: damsl-toolkit suggest photos/ -n 20 -o round1.html
    """
    from damsl_toolkit.apply.fitted_images import FittedImages
    from damsl_toolkit.apply.inputs import find_images
    from damsl_toolkit.apply.labelling.earlier_labels import keep_earlier_labels
    from damsl_toolkit.apply.labelling.page import Card, write_labelling_page
    from damsl_toolkit.apply.labelling.sampling import Sample
    from damsl_toolkit.data.decoding import Decoding
    from damsl_toolkit.storage.output import check_output, write_csv

    if output.suffix.lower() not in (*PAGES, ".csv"):
        raise UserError(f"{output} must end in .html, for a page, or in .csv, for a list.")
    if model and (recipe or bands):
        raise UserError("A model has its own recipe and bands. Leave out --recipe and --bands.")
    left_out, decoding = LeftOut(), Decoding.of_bands(parse_bands(bands))
    files = find_images(paths, left_out)
    check_output(output, *filter(None, [model]), *files)
    classes: list[str] = []
    if random:
        digests: frozenset[str] = frozenset()
        if model:
            fitted = FittedImages.read(model)
            classes, decoding, digests = fitted.classes, fitted.decoding, fitted.digests
        pictures = _pictures(files, decoding)
        sample = Sample.draw(pictures, count, digests, left_out, CHECKING_SEED, distinct=False)
        chosen = sample.pictures
    else:
        from damsl_toolkit.apply.labelling.suggesting import suggest_images
        from damsl_toolkit.apply.model import Model

        source = _open(model, recipe or "standard", plugins, device)
        if isinstance(source, Model):
            classes, decoding = source.classes, source.decoding
        chosen = suggest_images(_pictures(files, decoding), count, source, left_out)
    print_notes(left_out.notes)
    rest = "labelled or unreadable" if random else "labelled, unreadable, blank or twins"
    if not chosen:
        raise UserError(f"There is nothing to suggest: all these images are {rest}.")
    how = columns.AT_RANDOM if random else columns.SUGGESTED
    if output.suffix.lower() in PAGES:
        write_labelling_page(output, list(map(Card, chosen)), classes, how, len(files))
        advice = "Open it in a browser, label them, and save the CSV file."
    else:
        print_notes(keep_earlier_labels(output))
        rows = ([picture.place, "", how] for picture in chosen)
        write_csv(output, ["path", "label", columns.CHOSEN], rows)
        advice = "Fill in the column label."
    if len(chosen) < count:
        print_notes([f"There are fewer than {count}, since the others are {rest}."])
    print(f"Wrote {output}: {len(chosen)} of {len(files):,} images. {advice}")


def _pictures(files: list[str], decoding: "Decoding") -> "list[Picture]":
    from damsl_toolkit.data.pictures import Picture, decode_alike

    return decode_alike([Picture(file, file) for file in files], decoding, alone=False)


def _open(
    model: Path | None, recipe: str, plugins: list[Path] | None, device: str
) -> "Model | Backbones":
    from damsl_toolkit.apply.model import Model
    from damsl_toolkit.apply.reading import Backbones
    from damsl_toolkit.recipes.resolving import Changes, resolve_one
    from damsl_toolkit.runtime.workspace import Workspace

    workspace = Workspace.open(plugins or (), device)
    if model:
        return Model.load(workspace, model)
    return Backbones.of_recipe(workspace, resolve_one(workspace.registry, recipe, Changes()))
