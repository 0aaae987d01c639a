from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from damsl_toolkit.cli import options as o
from damsl_toolkit.cli.data_options import print_notes


def boost(
    scores: Annotated[
        Path,
        Argument(metavar="SCORES.csv", help="id, label (empty where unknown), a column a class."),
    ],
    output: o.Output,
    features: Annotated[
        Path | None,
        Option(metavar="FILE.npy", help="Embeddings, one a row. Scores are then optional."),
    ] = None,
    inductive: o.Inductive = False,
) -> None:
    """Correct any model's logits or probabilities from a few labelled rows.

    Writes id, label, confidence and a probability a class. Labelled rows keep their labels.

    Example: damsl-toolkit boost scores.csv -o boosted.csv
    """
    import numpy as np

    from damsl_toolkit.apply.scores.feature_file import read_features
    from damsl_toolkit.apply.scores.score_file import UNLABELLED, read_scores
    from damsl_toolkit.storage.output import check_output, write_csv

    check_output(output, *filter(None, (scores, features)))
    # Before torch is imported, so that a refusal is quick.
    file = read_scores(scores, needs_scores=features is None)
    rows = np.empty((len(file.ids), 0))
    if features is not None:
        rows = read_features(features, len(file.is_kept))[file.is_kept]
    print_notes(file.notes)

    import torch

    from damsl_toolkit.apply.answer_table import AnswerTable
    from damsl_toolkit.apply.scores.boosting import Boosting
    from damsl_toolkit.pipeline.heads import Answers
    from damsl_toolkit.runtime.progress import progress_bar

    known, n_way = file.labels != UNLABELLED, len(file.classes)
    given = file.scores.reshape(len(known), -1, n_way)  # One model's, or none.
    boosting = Boosting(given[known], rows[known], torch.from_numpy(file.labels[known]))
    probabilities, n_asked = np.eye(n_way)[file.labels], int((~known).sum())
    with progress_bar("Rows", n_asked, shown=True) as advance:
        probabilities[~known] = boosting.probabilities(
            given[~known], rows[~known], inductive, advance
        )
    table = AnswerTable.of(file.ids, Answers(probabilities, None), file.classes)
    write_csv(output, table.header("id"), table.rows())
    if file.scores.size:
        changed = (probabilities.argmax(1) != file.scores.argmax(1))[~known].sum()
        print(f"Wrote {output}: {changed} of {n_asked} unlabelled rows changed their top class.")
    else:
        print(f"Wrote {output}: answers for {n_asked} unlabelled rows.")
