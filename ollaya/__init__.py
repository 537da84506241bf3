"""Ollaya: a local server for decision models. The public Python API is `Client` and `OllayaError`."""

from typing import TYPE_CHECKING

from ollaya.decisions.errors import OllayaError

__version__ = "0.1.0"
__all__ = ["Client", "OllayaError"]

if TYPE_CHECKING:
    from ollaya.client import Client
else:

    def __getattr__(name: str) -> object:
        # Every layer runs this file, and most have no use for an HTTP client.
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ollaya.client import Client

        return Client
