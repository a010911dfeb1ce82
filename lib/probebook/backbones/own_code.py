"""Refuse a model that needs code of its own, for which transformers would run a stock class."""

from typing import Any

from probebook.backbones.errors import ModelError
from probebook.backbones.sources import Source

# For each part: the files in which transformers looks for an auto_map, and the entries that count.
# A class with a head counts for the network too, since it builds the blocks under that head.
_PLACES = {
    "network": (["config.json"], ("AutoConfig", "AutoModel", "AutoBackbone")),
    "tokenizer": (["config.json", "tokenizer_config.json"], ("AutoTokenizer",)),
    "image processor": (
        ["config.json", "preprocessor_config.json", "processor_config.json"],
        ("AutoImageProcessor", "AutoFeatureExtractor"),
    ),
}


def refuse_own_code(source: Source, part: str) -> None:
    """Require that no ``auto_map`` names a class for this part of the model."""
    files, entries = _PLACES[part]
    for file in files:
        for entry, classes in _auto_map(source.settings(file)).items():
            if classes and entry.startswith(entries):
                raise ModelError(_refusal(source, part, file, classes))


def _auto_map(settings: dict[str, Any]) -> dict[str, Any]:
    if isinstance(settings.get("image_processor"), dict):
        settings = settings["image_processor"]
    found = settings.get("auto_map") or {}
    return found if isinstance(found, dict) else {"AutoTokenizer": found}  # the older form


def _refusal(source: Source, part: str, file: str, classes: Any) -> str:
    named = " and ".join(map(str, filter(None, classes))) if type(classes) is list else classes
    remedy = f"delete auto_map from {file}"
    if source.commit:
        remedy = f"run `hf download {source.name} --local-dir DIR`, {remedy}, and give that folder"
    return (
        f"model {source.name!r} needs code of its own for its {part}: auto_map in {file} names "
        f"{named}. Such code is never run, and a stock class in its place may compute something "
        f"else. If you know that transformers has taken in this very {part}, {remedy}."
    )
