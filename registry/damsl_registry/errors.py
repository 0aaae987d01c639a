"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake that the user can mend. The message says what is wrong and what to do next."""


def unknown(what: str, name: str, choices: Iterable[str]) -> str:
    """Word a failed look-up, with the nearest choice and all the valid ones."""
    valid = sorted(choices)
    near = get_close_matches(name.lower(), valid, n=1)
    guess = f" Did you mean '{near[0]}'?" if near else ""
    return f"Unknown {what} '{name}'.{guess} Choose from: {', '.join(valid) or '(there are none)'}."


def some(names: Iterable[str], most: int = 8) -> str:
    """List the first few names and count the rest."""
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
