"""Checking a decider checkpoint at import. An absent setting means what it means to the authors' code."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from ollaya.decisions.calibration import DEFAULT_RANGE, LIMIT
from ollaya.decisions.questions import TYPES
from ollaya.engines.session import check
from ollaya.engines.weights import Weights
from ollaya.families.decider.rows import label_ids
from ollaya.families.folder import Config, broken, count_text, read_json, weight_files
from ollaya.families.tokenizer import Tokenizer
from ollaya.networks import qwen35, qwen35_config, qwen35_vision
from ollaya.store.checkpoint import RECIPE_VERSION, Checkpoint, Source

TEXT_RULES = {"max_state_tokens": 32_768, "max_options": 255, "max_images": 0}
VISION_RULES = {"max_state_tokens": 1_536, "max_options": 10, "max_images": 1, "isolated_levels": False}


def inspect(folder: Path) -> Source:
    config, settings = read_json(folder, "config.json"), Config.read(folder, "decider_config.json", optional=True)
    settings.require("layout", None, "plain")
    settings.require("chat_template", None, False)
    settings.require("temperature_by_options", None)
    text, files = qwen35_config.text(config), weight_files(folder)
    weights = Weights(files)
    # A text fine-tune may keep its base's vision_config, so it is the weights that tell.
    has_tower = any(f"{qwen35_vision.ROOT}.{part}.weight" in weights for part in ("pos_embed", "patch_embed.proj"))
    rules = VISION_RULES if has_tower else _text_rules(settings)
    recipe = {"recipe": RECIPE_VERSION, "family": "decider", "config": config, **rules}
    checkpoint = Checkpoint(recipe, files, folder / "tokenizer.json")
    check(partial(qwen35.text_model, c=text), checkpoint)
    if has_tower:
        check(partial(qwen35_vision.tower, c=qwen35_config.tower(config, text)), checkpoint)
    _check_tokenizer(Tokenizer(checkpoint.tokenizer), text.vocabulary, rules["max_options"])
    details = {
        "model_format": "onnx",
        "family": "decider",
        "parameter_size": count_text(weights.parameters),
        "context_length": rules["max_state_tokens"],
    }
    return Source(checkpoint, details, _calibration(settings))


def _text_rules(settings: Config) -> dict[str, int]:
    return TEXT_RULES | {
        "isolated_levels": settings.require("isolated_levels", False, True),
        "neutralize_none": settings.require("neutralize_none", True, False),
    }


def _check_tokenizer(tokenizer: Tokenizer, vocabulary: int, options: int) -> None:
    label_ids(tokenizer, options)
    if (largest := tokenizer.largest_id()) >= vocabulary:
        raise broken(f"tokenizer.json has the id {largest}, but the config's vocab_size is {vocabulary}")


def _calibration(settings: Config) -> dict[str, Any]:
    by_type = settings.section("temperature_by_type")
    for key in by_type.values.keys() - TYPES:
        raise by_type.unsupported(key, f"only the keys {', '.join(TYPES)}")
    values = [by_type.number(kind, settings.number("temperature", 1.0)) for kind in TYPES]
    low, high = min(*values, DEFAULT_RANGE[0]), max(*values, DEFAULT_RANGE[1])
    if low < 1 / LIMIT or high > LIMIT:
        raise settings.unsupported("temperature", f"temperatures from {1 / LIMIT:g} to {LIMIT:g}")
    # The range is widened to hold them: the authors' 0.05 for nouls is meant, and must not be clamped.
    return {"temperature": values, "temperature_range": [low, high]}
