"""The statuses of a pull or a create, on stderr: a line for each, and on a terminal a bar for each blob."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from ollaya.cli import units
from ollaya.cli.terminal import note, safe

if TYPE_CHECKING:
    from ollaya.client.types import Progress

_BAR = "{desc} {percentage:3.0f}% ▕{bar}▏{unit}"  # `unit` carries our own figures, which tqdm would write as 1.2G
_WIDEST = 100
_NAMED = len("pulling model.safetensors:")  # so that the bars of files begin in one column
_REDRAW_SECONDS = 0.1


class Statuses:
    """A `progress` callback for the client. As a context manager, it ends its last bar whatever happens."""

    def __init__(self) -> None:
        self.status: str | None = None
        self.bar: Any = None
        self.next_draw = 0.0  # seconds since the bar began

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_bar()

    def __call__(self, line: Progress) -> None:
        total, done = line.get("total"), line.get("completed", 0)
        status = f"pulling {line['file']}" if "file" in line else line["status"]
        if status != self.status:
            self._end_bar()
            self.status = status
            if total and sys.stderr.isatty():
                label = f"{status}:".ljust(_NAMED if "file" in line else 0)
                self.bar, self.next_draw = _bar(label, total, done), 0.0
            else:
                note(safe(self.status))
        if self.bar is not None and total:
            self._move_bar(total, done)

    def meter(self, status: str) -> Callable[[int, int], None]:
        """The same for the store's copies, which report bytes done and in all."""
        return lambda done, total: self({"status": status, "completed": done, "total": total})

    def _move_bar(self, total: int, done: int) -> None:
        elapsed, gained = self.bar.format_dict["elapsed"], done - self.bar.initial
        rate = f"{units.size(gained / elapsed)}/s" if gained > 0 and elapsed else ""
        self.bar.total, self.bar.n = max(total, done), done
        self.bar.unit = f" {units.size(done):>6}/{units.size(total):<6} {rate:>9}"
        if done >= total or elapsed >= self.next_draw:
            self.next_draw = elapsed + _REDRAW_SECONDS
            self.bar.refresh()

    def _end_bar(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


def _bar(label: str, total: int, done: int) -> Any:
    from shutil import get_terminal_size

    from tqdm import tqdm

    columns = min(get_terminal_size().columns - 1, _WIDEST)
    return tqdm(desc=safe(label), total=total, initial=done, unit="", bar_format=_BAR, ncols=columns, nrows=2)
