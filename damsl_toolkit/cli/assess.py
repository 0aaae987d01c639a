from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from damsl_registry import UserError
from damsl_registry.left_out import LeftOut
from damsl_toolkit.cli import options as o
from damsl_toolkit.cli.data_options import open_early, print_notes
from damsl_toolkit.cli.printing import print_json, print_table

if TYPE_CHECKING:
    from damsl_toolkit.apply.assessment.assessing import Assessment, Cut, Share

MOST_COLUMNS = 12
"""With more classes a confusion table fits no terminal, so its commonest mistakes are listed."""
MOST_MISTAKES = 20
WITHOUT_MODEL = "Images that the model was fitted to would flatter it. --model leaves them out."


def assess(
    answers: Annotated[Path, Argument(metavar="ANSWERS.csv", help="As `predict` wrote it.")],
    checked: Annotated[
        Path, Argument(help="True labels of a random sample: a CSV file or class folders.")
    ],
    precision: Annotated[
        float | None,
        Option(help="Find the confidence above which this share of answers is right, as in 0.95."),
    ] = None,
    model: Annotated[
        Path | None, Option(help="The model that answered. Its labelled images are left out.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Compare answers with checked labels: accuracy, recall, precision and confusion.

    Example: damsl-toolkit assess answers.csv check-labels.csv --precision 0.95
    """
    from damsl_toolkit.apply.assessment.answer_file import AnswerFile
    from damsl_toolkit.apply.assessment.assessing import assess_answers
    from damsl_toolkit.apply.assessment.checked_labels import checks_in_folders, pair, read_checks
    from damsl_toolkit.apply.fitted_images import FittedImages

    if precision is not None and not 0 < precision < 1:
        raise UserError(f"--precision lies between 0 and 1, as in 0.95, and is not {precision:g}.")
    given, left_out = AnswerFile.read(answers), LeftOut()
    notes = [] if model else [WITHOUT_MODEL]
    if checked.is_dir():
        dataset = open_early(str(checked), None, None).dataset
        checks = checks_in_folders(dataset, given.classes)
    else:
        checks = read_checks(checked, left_out)
    pairs = pair(given, checks, FittedImages.read(model) if model else None, left_out)
    found = assess_answers(given, pairs, precision)
    notes = left_out.notes + found.notes + notes
    if as_json:
        print_json(asdict(found) | {"notes": notes})
        return
    rows = [
        (name, own.recall.of, _percent(own.recall), own.precision.of, _percent(own.precision))
        for name, own in found.classes.items()
    ]
    print_table(["Class", "Images", "Recall %", "Answers", "Precision %"], rows)
    _print_confusion(found)
    print(f"Accuracy {_percent(found.accuracy)} % on {found.checked:,} checked images.", end=" ")
    print(f"In brackets are {found.certainty:.0%} intervals.")
    if found.cut:
        print(_describe(found.cut, found))
    print_notes(notes)


def _percent(share: "Share") -> str:
    if share.value is None or share.low is None or share.high is None:
        return "-"
    return f"{100 * share.value:.1f} ({100 * share.low:.1f} to {100 * share.high:.1f})"


def _print_confusion(found: "Assessment") -> None:
    names, confusion = list(found.classes), found.confusion.items()
    if len(names) <= MOST_COLUMNS:
        rows = [[truth, *(row.get(name, ".") for name in names)] for truth, row in confusion]
        print_table(["Checked \\ answer", *names], rows)
        return
    cells = [
        (truth, name, n) for truth, row in confusion for name, n in row.items() if name != truth
    ]
    cells.sort(key=lambda cell: -cell[2])
    print_table(["Checked", "Most often answered instead", "Images"], cells[:MOST_MISTAKES])


def _describe(cut: "Cut", found: "Assessment") -> str:
    goal = f"a precision of {100 * cut.precision:g}%"
    if cut.threshold is not None:
        return (
            f"Answers that name a class with a confidence of {cut.threshold} or more have {goal}, "
            f"with {found.certainty:.0%} certainty. They are {cut.kept:.0%} of all."
        )
    if not found.at_random:
        return f"To show {goal}, check at least {cut.more_needed} images chosen at random."
    if cut.more_needed is None:
        return (
            f"No confidence gives {goal}, and more checked images like these would not change "
            "that. Label more images and fit again, or ask for less."
        )
    return f"To show {goal}, check about {cut.more_needed:,} more images chosen at random."
