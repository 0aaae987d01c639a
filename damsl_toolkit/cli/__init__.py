"""The command line: one verb a file. Each imports torch only once it needs it."""

import sys
from io import TextIOWrapper
from itertools import pairwise

import typer

from damsl_registry import UserError
from damsl_registry.errors import explained
from damsl_toolkit.cli import (
    assess,
    audit,
    boost,
    check,
    demo,
    evaluate,
    export,
    fit,
    listing,
    new_plugin,
    predict,
    report,
    show,
    store,
    suggest,
    train,
)
from damsl_toolkit.runtime.startup import own_process

app = typer.Typer(
    help="Score-based boosting for cross-domain few-shot learning. Start with `demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command("list")(listing.list_components)
app.command()(show.show)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(audit.audit)
app.command()(report.report)
app.command()(suggest.suggest)
app.command()(fit.fit)
app.command()(predict.predict)
app.command()(assess.assess)
app.command()(boost.boost)
app.command()(export.export)
app.command()(new_plugin.new_plugin)
app.command()(check.check)
app.command()(store.store)


def spread_shots(words: list[str]) -> list[str]:
    """Let `--shots 1 5` mean `--shots 1 --shots 5`, which is all that typer understands."""
    spread: list[str] = []
    after_shots = False
    for previous, word in pairwise(["", *words]):
        if after_shots and word.isdecimal():
            spread.append("--shots")
        else:
            after_shots = previous == "--shots" or word.startswith("--shots=")
        spread.append(word)
    return spread


def main() -> None:
    own_process()
    if isinstance(sys.stdout, TextIOWrapper):
        # Line by line, since a failure to write at the very exit would go unsaid.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(spread_shots(sys.argv[1:]), prog_name="damsl-toolkit")
    except Exception as error:
        shown = explained(error) or error
        if not isinstance(shown, UserError | OSError):
            raise
        print(f"Error: {shown}", file=sys.stderr)
        sys.exit(2)
