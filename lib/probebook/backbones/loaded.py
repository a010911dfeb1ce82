"""A model that the user has in memory. It is run through a view, and so stays as it was."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import transformers

from probebook.backbones import adapters, views
from probebook.backbones.errors import ModelError
from probebook.backbones.hooks import Inputs
from probebook.backbones.sources import NO_FILES
from probebook.backbones.text_model import TextModel, open_model


@dataclass
class LoadedModel(TextModel):
    """Nothing is cached of it: its weights, adapters and hooks may differ at the next call."""

    cached = False

    given: Any = field(repr=False)

    @cached_property
    def is_large(self) -> bool:
        """Whether its weights are too many to copy."""
        return views.is_large(self.given)

    @property
    def is_hooked(self) -> bool:
        """Whether the user has hooks on it, as ``steer`` does. They must see whole texts."""
        if self.random_seed is not None:  # The untrained twin is built anew, without them.
            return False
        tables = (t for m in self.given.modules() for t in (m._forward_pre_hooks, m._forward_hooks))
        origins = (getattr(hook, "__module__", "") for table in tables for hook in table.values())
        return not all(str(origin).startswith("transformers.") for origin in origins)

    def chosen_device(self, name: str) -> str:
        """By default it runs where it is. One that is offloaded takes any GPU."""
        own = views.home(self.given)
        if name != "auto" or (own.type == "cpu" and views.is_scattered(self.given)):
            return name
        return str(own) if own.type == "cuda" else own.type

    def pretrained(self, loader: Any = None, in_memory: bool = False) -> Any:
        """The view, with its head if that is the one which ``loader`` would have loaded."""
        if loader is None:
            return self._view.base_model
        if not isinstance(self.given, loader._model_mapping.get(type(self.whole_config), ())):
            raise ModelError(f"model {self.name!r} has no such head: use {loader.__name__}.")
        return self._view

    def padded(self, tokens: Sequence[Sequence[int]]) -> Inputs:
        """Nothing but the user says that the tokenizer is this model's."""
        inputs, known = super().padded(tokens), self.config.vocab_size
        if (highest := int(inputs["input_ids"].max())) >= known:
            raise ValueError(
                f"The tokenizer gives the token {highest:,}, but the model has only {known:,}. "
                "Pass its own tokenizer, or resize its embeddings."
            )
        return inputs

    @cached_property
    def _view(self) -> Any:
        return views.view(self.given)


def open_given(
    model: Any,
    tokenizer: Any,
    random_seed: int | None = None,
    safetensors_only: bool = False,
    revision: str | None = None,
) -> TextModel:
    """Open what a user gave as a text model: a name, a folder, or a model with its tokenizer."""
    if isinstance(model, str | Path):
        if tokenizer is not None:
            raise ValueError("tokenizer is for a loaded model. A name or a folder brings its own.")
        return open_model(model, random_seed, safetensors_only, revision)
    given = transformers_model(model)
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise ValueError("A loaded model needs its loaded tokenizer, as tokenizer=.")
    if revision is not None:
        raise ValueError("revision is for a model on the Hugging Face Hub, not for a loaded one.")
    config = copy.deepcopy(given.config)
    config.architectures = [kind.__name__ for kind in type(given).__mro__]
    name = f"loaded {type(given).__name__}"
    opened = LoadedModel(name, "loaded", NO_FILES, random_seed, False, config, tokenizer, given)
    return opened.checked()


def transformers_model(model: Any) -> Any:
    """The model itself, or the one inside a peft model, whose adapters stay in its layers."""
    if hasattr(model, "get_base_model"):
        if found := adapters.unmergeable(vars(model.active_peft_config)):
            raise ModelError(f"The model's adapter has {found}, which acts outside its layers.")
        model = model.get_base_model()
    if not isinstance(model, transformers.PreTrainedModel):
        raise ValueError(f"model cannot be a {type(model).__name__}: it is no transformers model.")
    return model
