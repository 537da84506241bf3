"""An author's config.json, read so that a value we do not implement is an error and never a wrong answer."""

from __future__ import annotations

from typing import Any

from ollaya.engines.weights import broken

Config = dict[str, Any]


def size(config: Config, key: str, default: int | None = None, least: int = 1) -> int:
    value = config.get(key, default)
    if type(value) is not int or value < least:
        raise broken(f"the config's {key} is {value!r}; it must be a whole number, at least {least}")
    return value


def number(config: Config, key: str, default: float) -> float:
    value = config.get(key, default)
    if type(value) not in (int, float) or not value > 0:
        raise broken(f"the config's {key} is {value!r}; it must be a positive number")
    return float(value)


def one_of(config: Config, key: str, *allowed: Any) -> Any:
    """The value of `key`. The first allowed value is its default."""
    value = config.get(key, allowed[0])
    if value not in allowed:
        raise broken(f"the config's {key} is {value!r}; only {' or '.join(map(repr, allowed))} is implemented")
    return value


def heads(config: Config, key: str, width: int) -> int:
    count = size(config, key)
    if width % (2 * count):
        raise broken(f"the config's {key} is {count}, which does not divide {width} into heads of an even size")
    return count
