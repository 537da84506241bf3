"""The server's log."""

from __future__ import annotations

import logging
import traceback
from typing import Any

from ollaya.decisions.settings import Settings, bad_setting


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """The frames and the type. A message is left out where its error might quote a state or a question."""
        error = ei[1]
        quotes_input = isinstance(error, LookupError | ValueError | TypeError | AssertionError)
        last = type(error).__name__ if quotes_input else f"{type(error).__name__}: {error}"
        return "".join(["Traceback (most recent call last):\n", *traceback.format_tb(ei[2]), last])


def start_logging(settings: Settings) -> None:
    handler: logging.Handler = logging.StreamHandler()
    if settings.log_dir:
        try:
            settings.log_dir.mkdir(parents=True, exist_ok=True)
            handler = logging.FileHandler(settings.log_dir / "server.log", encoding="utf-8")
        except OSError as error:
            raise bad_setting("OLLAYA_LOG_DIR", error) from None
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)  # libraries: warnings only
    logging.getLogger("ollaya").setLevel(settings.log.upper())
