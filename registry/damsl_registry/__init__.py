"""What a plugin needs to register itself. Nothing here imports torch.

The base classes that components implement are in `damsl_registry.contracts`.
"""

from damsl_registry.component import Component, Kind, Options, Traits
from damsl_registry.errors import UserError
from damsl_registry.hookspecs import hookimpl

__all__ = ["Component", "Kind", "Options", "Traits", "UserError", "hookimpl"]
