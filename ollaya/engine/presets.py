"""Named question sets: the built-in ones, and the user's own."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ollaya.schema.errors import OllayaError, refused
from ollaya.schema.layers import Match
from ollaya.schema.presets import BUILTIN
from ollaya.schema.questions import Question
from ollaya.schema.validation import parse_questions
from ollaya.store.model import StoredModel
from ollaya.store.presets import Preset, PresetFiles

KEPT = 16  # custom presets, parsed
_BUILTIN = {name: Preset(name, preset["questions"], preset["description"]) for name, preset in BUILTIN.items()}
_PARSED = {name: tuple(parse_questions(preset.questions)) for name, preset in _BUILTIN.items()}


def check_near_chance(model: StoredModel, matches: Sequence[Match], field: str) -> None:
    """Refuses the built-in questions on which the model was measured near chance, unless it has learned them.

    It goes by the question, since jobs, the playground and a model's own questions do not name their preset.
    """
    learned = model.layers.heads.questions if model.layers.heads else ()
    for preset, weak in (model.config.get("near_chance") or {}).items():
        unfitted = (match.asked for match in matches if match.asked.id in weak and not match.fit)
        if ids := [each.id for each in unfitted if each.id not in learned and each in _PARSED.get(preset, ())]:
            message = f"{model.name} is near chance on {' and '.join(ids)} of the preset {preset}"
            raise refused(f"{message}; ask the model zeroshot, or send the preset's other questions", field)


class Presets:
    """Names come checked, from a request's parser."""

    def __init__(self, root: Path) -> None:
        self._files = PresetFiles(root)
        self._parsed: dict[str, tuple[object, Sequence[Question]]] = {}  # with the stamp of the file that was read

    async def all(self) -> list[Preset]:
        custom = [preset for preset in await asyncio.to_thread(self._files.read_all) if preset.name not in _BUILTIN]
        return [*_BUILTIN.values(), *custom]

    async def read(self, name: str) -> Preset:
        return _BUILTIN.get(name) or await asyncio.to_thread(self._files.read, name)

    async def questions(self, name: str) -> dict[str, Any]:
        return (await self.read(name)).questions

    async def parsed(self, name: str) -> Sequence[Question]:
        """The same object until the preset's file changes."""
        if built_in := _PARSED.get(name):
            return built_in
        stamp, known = self._files.stamp(name), self._parsed.pop(name, None)
        if not (stamp and known and known[0] == stamp):
            known = stamp, tuple(parse_questions(await self.questions(name)))
        if len(self._parsed) >= KEPT:
            del self._parsed[next(iter(self._parsed))]
        self._parsed[name] = known
        return known[1]

    async def create(self, name: str, questions: dict[str, Any], description: str | None = None) -> None:
        if name in _BUILTIN:
            raise refused(f'"{name}" is a built-in preset; choose another name', "name")
        await asyncio.to_thread(self._files.write, Preset(name, questions, description))

    async def delete(self, name: str) -> None:
        if name in _BUILTIN:
            raise OllayaError("FORBIDDEN", f'"{name}" is a built-in preset and cannot be deleted')
        await asyncio.to_thread(self._files.delete, name)
