from typing import Annotated

from typer import Argument, Exit, Option

from damsl_toolkit.cli import options as o


def check(
    name: Annotated[str, Argument(help="A component, or KIND:NAME.")],
    sets: Annotated[
        list[str] | None, Option("--set", metavar="OPTION=VALUE", help="Set an option; repeatable.")
    ] = None,
    plugins: o.Plugins = None,
) -> None:
    """Run a component against its contract. Exits 1 if it breaks it.

    Example: damsl-toolkit check booster --set inductive=true
    """
    from damsl_registry.conformance import verdicts
    from damsl_registry.lookup import Registry

    failed = False
    for verdict in verdicts(Registry(plugins or ()), name, o.parse_sets(sets)):
        failed |= verdict.problem is not None
        print(
            f"FAIL  {verdict.promise}\n      {verdict.problem}"
            if verdict.problem
            else f"ok    {verdict.promise}"
        )
    raise Exit(int(failed))
