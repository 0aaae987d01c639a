"""Checks of a dataset reader that need none of its data."""

from pathlib import Path
from tempfile import TemporaryDirectory

from damsl_registry import UserError
from damsl_registry.conformance.suite import Suite, require


class DatasetChecks(Suite):
    def check_claims_no_folder_of_others(self) -> None:
        reader = self.target()
        with TemporaryDirectory() as folder:
            require(
                reader.generic or not reader.recognises(Path(folder)),
                "It recognises an empty folder. Look for a file that only its own data has.",
            )

    def check_reads_or_says_what_is_missing(self) -> None:
        with TemporaryDirectory() as folder:
            try:
                dataset = self.target().read(Path(folder), Path(folder))
            except UserError:
                return
        require(
            len(dataset.images) == len(dataset.labels) == len(set(dataset.ids)) > 0,
            "Give each image a label and an id of its own, or raise UserError if there is no data.",
        )
