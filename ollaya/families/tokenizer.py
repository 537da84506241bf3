"""A checkpoint's tokenizer.json, used so that the text of a request never becomes a control token."""

from __future__ import annotations

from pathlib import Path

import tokenizers

from ollaya.decisions.errors import check_state_tokens
from ollaya.engines.weights import broken

_IN_NO_VOCABULARY = "\U0010fffd"


class Tokenizer:
    def __init__(self, path: Path | None, threads: int = 1) -> None:
        tokenizers.set_max_threads(threads)
        self._compiled = _compile(path)
        self.special = {token.content: i for i, token in self._compiled.added_tokens.items() if token.special}
        self._spellings = self._spell_controls()
        self._controls = frozenset(self._spellings)

    def encode(self, text: str, limit: int | None = None) -> list[int]:
        """The ids of a request's text, or the first `limit` of them."""
        return self._plain(self._encoding(text).ids[:limit])[:limit]

    def encode_state(self, text: str) -> list[int]:
        """As `encode`, refusing a state over the API's limit."""
        encoding = self._encoding(text)
        check_state_tokens(len(encoding))  # before millions of ids become Python objects
        ids = self._plain(encoding.ids)
        check_state_tokens(len(ids))
        return ids

    def decode(self, ids: list[int]) -> str:
        return self._compiled.decode(ids, skip_special_tokens=False)

    def token_id(self, token: str) -> int | None:
        return self._compiled.token_to_id(token)

    def frame(self) -> list[int]:
        """The ids that the file puts around and between a pair of texts."""
        return self._compiled.encode(("", ""), padding=None, truncation=None).ids

    def largest_id(self) -> int:
        return max(self._compiled.get_vocab().values(), default=0)

    def _encoding(self, text: str) -> tokenizers.Encoding:
        return self._compiled.encode(
            text, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
        )

    def _plain(self, ids: list[int]) -> list[int]:
        if self._controls.isdisjoint(ids):
            return ids
        return [piece for i in ids for piece in self._spellings.get(i, (i,))]

    def _spell_controls(self) -> dict[int, list[int]]:
        """Each control token as its single characters.

        `encode_special_tokens` is not enough where the model's own vocabulary holds them, as DeBERTa's does.
        The unknown token is no control: it stands for a character that the vocabulary lacks.
        """
        unknown = self._encoding(_IN_NO_VOCABULARY).ids
        return {
            i: [piece for piece in map(self.token_id, text) if piece is not None and piece != i]
            for text, i in self.special.items()
            if i not in unknown
        }


def _compile(path: Path | None) -> tokenizers.CompiledTokenizer:
    if path is None or not path.is_file():
        raise broken("the checkpoint has no tokenizer.json; save a fast tokenizer with it")
    try:
        return tokenizers.Tokenizer.from_str(path.read_text(encoding="utf-8-sig")).compile()
    except ValueError as error:
        raise broken(f"tokenizer.json is not a valid tokenizer: {error}") from error
