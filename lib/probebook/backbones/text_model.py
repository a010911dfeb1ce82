"""Load a Hugging Face text model, with its trained weights or with random ones."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download

from probebook.storage import sealed

# By revision and seed, so that finding a random model's cached features need not draw it again.
_DIGESTS: dict[tuple[str, int | None], str] = {}


class ModelError(OSError):
    """A model could not be had, or cannot be used."""


@dataclass
class TextModel:
    """A model's configuration and tokenizer. Its weights are loaded only when they are needed."""

    name: str
    revision: str
    random_seed: int | None
    config: Any
    tokenizer: Any
    safetensors_only: bool = False

    @property
    def layer_count(self) -> int:
        """The embedding output, and one layer for each block."""
        return int(self.config.num_hidden_layers) + 1

    @property
    def longest_input(self) -> int:
        """The most tokens that the model accepts."""
        positions = getattr(self.config, "max_position_embeddings", None)
        return int(min(self.tokenizer.model_max_length, positions or float("inf")))

    @cached_property
    def special_ends(self) -> tuple[int, int]:
        """How many special tokens the tokenizer puts before a text, and how many after it."""
        mask = self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        return mask.index(0), mask[::-1].index(0)

    def tokenize(self, texts: Sequence[str], max_length: int) -> tuple[list[list[int]], list[int]]:
        """Each text's first ``max_length`` token ids, special ones included; its uncut length."""
        tokens, lengths, after = [], [], self.special_ends[1]
        for start in range(0, len(texts), 500):  # The tokenizer's own records are large.
            for ids in self.tokenizer(list(texts[start : start + 500]), verbose=False)["input_ids"]:
                end = len(ids) - after
                tokens.append(ids[: min(end, max_length - after)] + ids[end:])
                lengths.append(len(ids))
        return tokens, lengths

    @cached_property
    def network(self) -> Any:
        """The model in float32 with dropout off; of an encoder-decoder, the encoder."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.random_seed or 0)
            if self.random_seed is None:
                network = self._pretrained()
            else:
                # Built anew: re-initialising a loaded model can leave its weights as they were.
                network = transformers.AutoModel.from_config(
                    self.config, dtype=torch.float32, trust_remote_code=False
                )
        return (network.get_encoder() if self.config.is_encoder_decoder else network).eval()

    @cached_property
    def weights_digest(self) -> str:
        """The SHA-256 of all parameters."""
        if (key := (self.revision, self.random_seed)) not in _DIGESTS:
            digest = hashlib.sha256()
            for _, parameter in sorted(self.network.named_parameters()):
                digest.update(parameter.detach().cpu().numpy().tobytes())
            _DIGESTS[key] = digest.hexdigest()
        return _DIGESTS[key]

    def _pretrained(self) -> Any:
        # The loader reports every unused weight of the task head. Missing ones are what matters.
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            network, report = transformers.AutoModel.from_pretrained(
                self.name,
                revision=None if Path(self.name).is_dir() else self.revision,
                dtype=torch.float32,
                output_loading_info=True,
                trust_remote_code=False,
                use_safetensors=self.safetensors_only or None,
            )
        except Exception as error:
            raise _unavailable(self.name, error) from error
        finally:
            transformers.logging.set_verbosity(verbosity)
        if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name):
            raise ModelError(f"model {self.name!r} has no weights for {', '.join(missing[:3])}.")
        return network


def open_model(
    model: str | Path, random_seed: int | None = None, safetensors_only: bool = False
) -> TextModel:
    """Open a model on the Hugging Face Hub or in a folder, whose revision is its files' digest.

    Code that comes with a model is never run. ``safetensors_only`` also refuses pickled weights.
    """
    folder = Path(model).expanduser()
    name = str(folder if folder.is_dir() else model)
    try:
        if folder.is_dir():
            files = (file for file in folder.iterdir() if file.is_file() and file.name[0] != ".")
            revision = sealed.key(files={f.name: sealed.file_digest(f) for f in files})
        else:
            revision = Path(hf_hub_download(name, "config.json")).parent.name
        config, tokenizer = _config_and_tokenizer(name, revision)
    except Exception as error:  # The hub, its HTTP client and the parsers share no narrower class.
        raise _unavailable(name, error) from error
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise ModelError(f"model {name!r} has no vocabulary: save its tokenizer beside it.")
    return TextModel(
        name, revision, random_seed, copy.deepcopy(config), tokenizer, safetensors_only
    )


@lru_cache(maxsize=2)
def _config_and_tokenizer(name: str, revision: str) -> tuple[Any, Any]:
    """Kept, as loading them takes longer than reading a few texts' cached features."""
    options = {"revision": None if Path(name).is_dir() else revision, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **options)
    return config, transformers.AutoTokenizer.from_pretrained(name, **options)


def _unavailable(name: str, error: Exception) -> ModelError:
    tried = "that folder" if Path(name).is_dir() else "a local folder, then the Hugging Face Hub"
    return ModelError(
        f"Could not load model {name!r}. Tried {tried}: {error}\n"
        "Check the name, or put config.json, the weights and the tokenizer's files in a folder "
        "and give that folder as the model."
    )
