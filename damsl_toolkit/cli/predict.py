import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from damsl_registry import UserError, columns
from damsl_registry.labels import UNKNOWN
from damsl_registry.left_out import LeftOut
from damsl_toolkit.cli import options as o
from damsl_toolkit.cli.data_options import ImagePaths, print_notes


def predict(
    model: Annotated[Path, Argument(help="From `fit`.")],
    paths: ImagePaths,
    output: o.Output,
    closed: Annotated[
        bool, Option("--closed", help="Every image is of a labelled class: never say (unknown).")
    ] = False,
    html: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            parser=o.output_file,
            help="Also write a page on which to confirm or correct the least certain answers.",
        ),
    ] = None,
    sort: Annotated[
        Path | None, Option(metavar="DIR", help="Also copy the images into class folders here.")
    ] = None,
    link: Annotated[
        bool, Option("--link", help="With --sort, make symbolic links in place of copies.")
    ] = False,
    inductive: o.Inductive = False,
    plugins: o.Plugins = None,
    device: o.Device = "auto",
) -> None:
    """Classify images. Writes path, label, confidence and a probability a class.

    The label is (unknown) where an image is probably of none of the classes, and confidence is
    the chance that the label is right. An unreadable image gets the label (unreadable), and the
    exit status is then 1.

    Example: damsl-toolkit predict leaves.damsl photos/ -o answers.csv --html check.html
    """
    from damsl_toolkit.apply.inputs import find_images
    from damsl_toolkit.apply.sorting import outside_of, sort_images
    from damsl_toolkit.storage.output import check_folder, check_output, write_csv

    left_out = LeftOut()
    files = find_images(paths, left_out)  # Before torch is imported, so that a refusal is quick.
    if link and not sort:
        raise UserError("--link goes with --sort DIR.")
    targets = [target.resolve() for target in (output, html, sort) if target]
    if len(set(targets)) < len(targets):
        raise UserError("--output, --html and --sort must be different files.")
    for target in filter(None, (output, html)):
        check_output(target, model, *files)
    if sort:
        files = outside_of(sort, files, left_out)
        check_folder(sort)

    from damsl_toolkit.apply.answer_table import AnswerTable
    from damsl_toolkit.apply.labelling.earlier_labels import keep_earlier_labels
    from damsl_toolkit.apply.labelling.page import least_certain, write_labelling_page
    from damsl_toolkit.apply.model import Model
    from damsl_toolkit.data.pictures import Picture, decode_alike, reading_notes
    from damsl_toolkit.runtime.progress import progress_bar
    from damsl_toolkit.runtime.workspace import Workspace

    loaded = Model.load(Workspace.open(plugins or (), device), model)
    pictures = [Picture(file, file, loaded.decoding) for file in files]
    unreadable: dict[int, str] = {}
    with progress_bar("Images", len(files), shown=True) as advance:
        answers = loaded.answer(pictures, inductive, advance, unreadable)
    table = AnswerTable.of(files, answers, loaded.classes, closed)
    print_notes(keep_earlier_labels(output))
    write_csv(output, table.header(), table.rows())
    if html:
        cards = least_certain(decode_alike(pictures, loaded.decoding, alone=inductive), table)
        write_labelling_page(html, cards, loaded.classes, columns.LEAST_CERTAIN, len(files))
    labels = [str(label) for label in table.labels]
    if sort:
        print_notes(sort_images(sort, files, labels, list(map(str, loaded.classes)), link))
    print_notes(left_out.notes + reading_notes(pictures))
    if unknown := labels.count(UNKNOWN):
        print_notes([f"{unknown:,} seem to be of no labelled class. --closed gives them one."])
    for index in sorted(unreadable):
        print(unreadable[index], file=sys.stderr)
    print(f"Wrote {output}: {len(files)} images, {len(unreadable)} of them unreadable.")
    raise Exit(1 if unreadable else 0)
