"""Reading an author's checkpoint folder at import. Every refusal names the file or key at fault."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ollaya.decisions.errors import OllayaError
from ollaya.engines.weights import broken

PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_INDEX = "model.safetensors.index.json"
_LFS_POINTER = b"version https://git-lfs"


def pickle_refused(name: str) -> OllayaError:
    return broken(f"{name} is a pickle, which can run code when it is read; save the weights as safetensors")


def read_json(folder: Path, name: str, optional: bool = False) -> dict[str, Any]:
    try:
        value = json.loads((folder / name).read_bytes())  # given bytes, json takes care of a byte-order mark
    except FileNotFoundError:
        if optional:
            return {}
        raise broken(f"the checkpoint has no {name}") from None
    except OSError as error:
        raise broken(f"cannot read {name}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise broken(f"{name} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise broken(f"{name} must hold a JSON object")
    return value


def weight_files(folder: Path) -> tuple[Path, ...]:
    """`model.safetensors`, or the shards that its index lists."""
    files = _find_weights(folder)
    for path in files:
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise broken(f"{path.name} is only a Git LFS pointer; run `git lfs pull` in its folder")
    return files


def _find_weights(folder: Path) -> tuple[Path, ...]:
    if (folder / "model.safetensors").is_file():
        return (folder / "model.safetensors",)
    if (folder / _INDEX).is_file():
        return _shards(folder)
    for path in sorted(folder.iterdir()):
        if path.suffix in PICKLES and path.name != "training_args.bin":
            raise pickle_refused(path.name)
    raise broken(f"the checkpoint has neither model.safetensors nor {_INDEX}")


def _shards(folder: Path) -> tuple[Path, ...]:
    listed = read_json(folder, _INDEX).get("weight_map")
    if not isinstance(listed, dict) or not listed or not all(isinstance(name, str) for name in listed.values()):
        raise broken(f"{_INDEX} must have a weight_map from tensors to files")
    names = sorted(set(listed.values()))
    for name in names:
        # An index must not lead the import to a file outside the folder.
        if Path(name).name != name or not (folder / name).is_file():
            raise broken(f"{_INDEX} lists {name!r}, which is not a file of the checkpoint's folder")
    return tuple(folder / name for name in names)


def count_text(parameters: int) -> str:
    """A number of parameters as listings show it: 421M, 1.9B."""
    if parameters >= 999_500_000:
        return f"{parameters / 1e9:.1f}B"
    return f"{parameters / 1e6:.0f}M" if parameters >= 999_500 else f"{parameters / 1e3:.0f}K"


class Config:
    """The values of a config file. A default is what the author's own code assumes for an absent key."""

    def __init__(self, values: Mapping[str, Any], file: str) -> None:
        self.values = values
        self.file = file

    @classmethod
    def read(cls, folder: Path, name: str, optional: bool = False) -> Config:
        return cls(read_json(folder, name, optional), name)

    def section(self, key: str) -> Config:
        """The object under `key`, empty when there is none."""
        values = self.values.get(key) or {}
        if not isinstance(values, dict):
            raise self.unsupported(key, "an object")
        return Config(values, f"{self.file}: {key}")

    def size(self, key: str, default: int | None = None, least: int = 1) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or not least <= value < 2**31:
            raise self.unsupported(key, f"a whole number of at least {least}")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.values.get(key, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e38:
            raise self.unsupported(key, "a positive number")
        return float(value)

    def require(self, key: str, *allowed: Any, default: Any = ...) -> Any:
        """The value of `key`, which must be one of `allowed`. The default is the first of them unless given."""
        value = self.values.get(key, allowed[0] if default is ... else default)
        if value not in allowed:
            raise self.unsupported(key, " or ".join(json.dumps(option) for option in allowed))
        return value

    def unsupported(self, key: str, supported: str) -> OllayaError:
        found = f"is {json.dumps(self.values[key])[:80]}" if key in self.values else "is missing"
        return broken(f"{self.file}: {key} {found}, but Ollaya needs {supported}")
