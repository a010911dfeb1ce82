"""A Hugging Face text model with its tokenizer, and the trials that show how it may be run."""

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from probebook.backbones.forward import ForwardPass
from probebook.backbones.hooks import Inputs, Point, States, visiting
from probebook.backbones.loading import ModelError, load_once
from probebook.backbones.long_texts import enough_tokens, surplus
from probebook.backbones.model import Model
from probebook.backbones.recipe import first_layer
from probebook.backbones.sites import TRIAL_FAILURES
from probebook.backbones.sources import find_source
from probebook.backbones.trial_cache import remembered
from probebook.sentences import Span

USUAL_LENGTH = 256
# A state that moves by a larger share of its length has not just been rounded differently.
_ROUNDING = 5e-5
# Unless its network magnifies rounding, as Pythia does in its later blocks, up to this share.
_MAGNIFIED = 2e-3
# These families number their positions from the padding token's id plus one, as RoBERTa does.
_POSITIONS_AFTER_PADDING = (
    *("altclip_text_model", "bridgetower_text_model", "camembert", "clap_text_model"),
    *("data2vec-text", "esm", "ibert", "layoutlmv3", "lilt", "longformer", "luke", "markuplm"),
    *("roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod"),
)


@dataclass
class TextModel(Model):
    """A text model, or the text part of a larger one; of an encoder-decoder, the encoder."""

    reads, input_name, spare_first = "texts", "input_ids", False

    tokenizer: Any

    @property
    def config(self) -> Any:
        """The configuration of ``network``."""
        return text_config(self.whole_config)

    @property
    def layer_count(self) -> int:
        """The embedding output, and one layer for each block."""
        return int(self.config.num_hidden_layers) + 1

    @property
    def longest_input(self) -> int:
        """The most tokens that the model accepts."""
        positions = getattr(self.config, "max_position_embeddings", None) or 0
        if self.config.model_type in _POSITIONS_AFTER_PADDING:
            positions -= (self.config.pad_token_id or 0) + 1
        elif self.config.model_type == "mpnet":  # Its padding token is always 1.
            positions -= 2
        return int(min(self.tokenizer.model_max_length, positions if positions > 0 else torch.inf))

    @property
    def longest_unscaled(self) -> int:
        """With LongRoPE, as in Phi-3, a longer text changes the positions of all in its batch."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") != "longrope":
            return self.longest_input
        return int(rope.get("original_max_position_embeddings", 0))

    @property
    def is_hooked(self) -> bool:
        """Whether code that is not the model's watches its passes."""
        return False

    @property
    def gives_offsets(self) -> bool:
        """Whether the tokenizer says which characters a token comes from."""
        return bool(getattr(self.tokenizer, "is_fast", False))

    @property
    def usual_length(self) -> int:
        """How many tokens are read by default."""
        return min(USUAL_LENGTH, self.longest_input)

    @cached_property
    def width_of_heads(self) -> int:
        """Of all a block's heads together, which need not be the model's width."""

        def trial() -> int:
            return self._tried(self._any_pass(), "heads")[0][0].shape[-1]

        return remembered(self, "width of heads", trial, any_weights=True)

    @cached_property
    def is_causal(self) -> bool:
        """Whether the first position sees no later token, as in a decoder.

        Unless the configuration names an encoder, one trial decides. Its answer is kept, and
        serves the trained model and its untrained copies alike.
        """
        config = self.config
        masked = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        switched = any(getattr(config, name, 0) for name in ("is_decoder", "causal", "is_causal"))
        if config.is_encoder_decoder or (masked and not switched):
            return False
        return remembered(self, "is causal", self._first_position_is_blind, any_weights=True)

    @cached_property
    def prefix(self) -> list[int]:
        """The token ids to put before a text's, so that no word is a causal model's first token.

        It is empty for an encoder, and if the tokenizer begins each text with a special token.
        Otherwise it is the BOS token, or for want of one the EOS token, or else token 0.
        Neither ``tokenize`` nor ``special_ends`` includes it, and it takes up a position.
        """
        if self.special_ends[0] or not self.is_causal:
            return []
        configured = getattr(self.config, "bos_token_id", None)
        candidates = self.tokenizer.bos_token_id, configured, self.tokenizer.eos_token_id, 0
        known = range(min(len(self.tokenizer), self.config.vocab_size))
        return [next(token for token in candidates if token is not None and token in known)]

    @cached_property
    def special_ends(self) -> tuple[int, int]:
        """How many special tokens the tokenizer puts before a text, and how many after it.

        The ``prefix`` is not among them.
        """
        mask = self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        return mask.index(0), mask[::-1].index(0)

    def checked(self) -> Self:
        """Itself, unless its configuration shows that it reads no texts."""
        if not all(hasattr(self.config, size) for size in ("num_hidden_layers", "hidden_size")):
            raise self.refusal("its configuration names no single stack of blocks that reads them.")
        return self

    def without_special_ends(self, text: str) -> str:
        """The text without the special tokens at its ends that it would be given a second time."""
        return text[slice(*self.between_special_ends(text))]

    def between_special_ends(self, text: str) -> Span:
        """Where that part of the text starts and ends."""
        opening, closing_reversed = self._doubled
        start = found.end() if (found := opening.match(text)) else 0
        closing = found.end() if (found := closing_reversed.match(text[start:][::-1])) else 0
        return start, len(text) - closing

    def tokenize(
        self,
        texts: Sequence[str],
        max_length: int,
        truncation_side: str = "right",
        *,
        verbatim: bool = False,
    ) -> tuple[list[list[int]], list[int]]:
        """Each text's token ids, cut to ``max_length`` with special ones kept; its full length.

        Neither includes the ``prefix``. Unless ``verbatim``, a text first loses the special tokens
        that would be doubled, the prefix among them. Of a text that is cut, and has more than
        ``long_texts.WINDOW`` characters, the length is a lower bound.
        """
        tokens, lengths, (before, after) = [], [], self.special_ends
        plain = [text if verbatim else self.without_special_ends(text) for text in texts]
        for ids, _ in enough_tokens(self.tokenizer, plain, max_length, truncation_side):
            cut = surplus(len(ids), max_length, truncation_side, before, after)
            tokens.append(ids[: cut.start] + ids[cut.stop :])
            lengths.append(len(ids))
        return tokens, lengths

    def sequences(
        self,
        texts: Sequence[str],
        max_length: int,
        truncation_side: str = "right",
        *,
        verbatim: bool = False,
    ) -> tuple[list[list[int]], list[int]]:
        """What the model reads: as ``tokenize``, but behind the ``prefix`` unless ``verbatim``."""
        prefix = [] if verbatim else self.prefix
        room = max_length - len(prefix)
        tokens, lengths = self.tokenize(texts, room, truncation_side, verbatim=verbatim)
        return [prefix + ids for ids in tokens], [len(prefix) + length for length in lengths]

    def padded(self, tokens: Sequence[Sequence[int]]) -> Inputs:
        """Padded on the right and masked, so that positions never shift."""
        ids = torch.full((len(tokens), max(map(len, tokens))), self.tokenizer.pad_token_id or 0)
        mask = torch.zeros_like(ids)
        for row, each in enumerate(tokens):
            ids[row, : len(each)] = torch.tensor(each)
            mask[row, : len(each)] = 1
        return {"input_ids": ids, "attention_mask": mask}

    def trial(self) -> Inputs:
        """One short text."""
        return self.padded(self.trial_tokens[:1])

    def check_depth(self, forward: ForwardPass, depth: int, site: str = "residual") -> None:
        """Refuse unless each layer before ``depth`` has one vector for each token."""
        states, count, first = self._tried(forward, site)[0], self.layer_count, first_layer(site)
        if forward.is_cut:
            count = len(forward.sites.blocks) + 1
        if (found := first + len(states)) < count or found > count == depth:
            raise self.refusal(f"it reports {found} hidden states for {count - 1} blocks.")
        width = states[0].shape[-1] if site == "heads" else self.config.hidden_size
        if site == "heads" and width % (heads := self.config.num_attention_heads):
            raise self.refusal(f"its {heads} heads do not add up to their width of {width}.")
        usual = (1, len(self.trial_tokens[0]), width)
        for layer, state in enumerate(states[: depth - first], first):
            if (shape := tuple(state.shape)) != usual:
                advice = f" Ask for the layers before {layer}." if layer > first else ""
                raise self.refusal(
                    f"in a trial, layer {layer} had the shape {shape}, not {usual}.{advice}"
                )

    def layers_blind_to_padding(self, forward: ForwardPass, site: str = "residual") -> int:
        """The depth before which a text's layers stay the same beside a longer text.

        Fourier transforms and convolutions take in the padding in spite of the mask.
        """
        alone, in_batch = self._tried(forward, site)
        blind = _leading(map(unchanged, alone, in_batch))
        if blind < len(alone) and forward.sites.blocks:
            blind = _leading(map(unchanged, alone, in_batch, self._rounding(forward, site)))
        return first_layer(site) + blind

    @torch.inference_mode()
    def layers_reported(self, forward: ForwardPass) -> int:
        """How many of the first hidden states that transformers gives are our layers."""
        trial = forward.on_device(self.trial())
        reported = forward.network(**trial, output_hidden_states=True).hidden_states
        return _leading(map(torch.equal, forward.layers(trial), reported))

    @cached_property
    def _doubled(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        """Patterns for a text's opening special tokens, and for the reversed text's closing ones.

        A search for the end of a long text would be slow. Padding may follow a closing token.
        """
        tokenizer, (before, after) = self.tokenizer, self.special_ends
        ids = tokenizer("a")["input_ids"]
        prefix = [token for token in self.prefix if token in tokenizer.all_special_ids]

        def any_of(tokens: list[int], step: int = 1) -> str:
            names = tokenizer.convert_ids_to_tokens(tokens)
            return "|".join(re.escape(name[::step]) for name in names if name) or "(?!)"

        opening, closing = any_of(prefix + ids[:before]), any_of(ids[len(ids) - after :], -1)
        padding = any_of([] if tokenizer.pad_token_id is None else [tokenizer.pad_token_id], -1)
        return (
            re.compile(rf"(?:\s*(?:{opening}) *)+"),
            re.compile(rf"(?:\s*(?:(?:{padding})\s*)*(?:{closing}) *)+"),
        )

    def _first_position_is_blind(self) -> bool:
        """Whether its states stay the same when all later tokens change."""
        forward = self._any_pass()
        first, *rest = self.trial_tokens[1]
        one = forward.layers(self.padded([[first, *rest]]))
        other = forward.layers(self.padded([[first] * (1 + len(rest))]))
        return all(unchanged(a[:, :1], b) for a, b in zip(one, other, strict=True))

    def _any_pass(self) -> ForwardPass:
        """Of a large model, the first block is enough."""
        return self.forward_pass(next(self.frozen.parameters()).device, depth=2)

    def _tried(self, forward: ForwardPass, site: str) -> list[States]:
        """The layers of the short text alone, and those of its batch with the longer one."""
        if (key := ("layers", site)) not in forward.trials:
            batches = self.trial(), self.padded(self.trial_tokens)
            try:
                forward.trials[key] = [forward.layers(batch, site) for batch in batches]
            except TRIAL_FAILURES as error:
                raise self.refusal(f"a trial did not find the site {site!r}: {error}") from error
        return forward.trials[key]

    def _rounding(self, forward: ForwardPass, site: str) -> list[float]:
        """How far rounding may move each layer, from what a nudge of the embedding does."""

        def nudged(states: torch.Tensor) -> torch.Tensor:
            signs = torch.arange(states.shape[-1], device=states.device) % 2 * 2 - 1
            return states * (1 + 1e-6 * signs)

        if (key := ("rounding", site)) not in forward.trials:
            with visiting([(Point(forward.sites.blocks[0], "input"), nudged)]):
                moved = map(
                    _change, self._tried(forward, site)[0], forward.layers(self.trial(), site)
                )
            limits = (10 * each for each in accumulate(moved, max))
            forward.trials[key] = [min(max(each, _ROUNDING), _MAGNIFIED) for each in limits]
        return forward.trials[key]

    @cached_property
    def trial_tokens(self) -> list[list[int]]:
        """A short text and a longer one, of ordinary tokens."""
        special, longest = set(self.tokenizer.all_special_ids), min(12, self.longest_input)
        plain = [token for token in range(min(len(self.tokenizer), 2000)) if token not in special]
        ids = (plain * longest)[:longest]
        return [ids[: (longest + 1) // 2], ids[::-1]]


def text_config(whole: Any) -> Any:
    """The configuration of the part of a model that reads texts."""
    return getattr(whole, "encoder", whole).get_text_config()


def unchanged(alone: torch.Tensor, in_batch: torch.Tensor, rounding: float = _ROUNDING) -> bool:
    """Whether the states of a text begin those of a batch's first, up to ``rounding``."""
    return _change(alone, in_batch) <= rounding


def _change(alone: torch.Tensor, in_batch: torch.Tensor) -> float:
    """The largest share of its length by which a state has moved."""
    change = alone[0] - in_batch[0][tuple(map(slice, alone[0].shape))]
    return float((change.norm(dim=-1) / alone[0].norm(dim=-1).clamp(min=1e-30)).max())


def _leading(answers: Iterable[bool]) -> int:
    return [*answers, False].index(False)


def open_model(
    model: str | Path,
    random_seed: int | None = None,
    safetensors_only: bool = False,
    revision: str | None = None,
) -> TextModel:
    """Open a model in a folder, or on the Hugging Face Hub at a commit, branch or tag."""
    source = find_source(model, revision)
    name, revision = source.name, source.revision
    config = copy.deepcopy(load_once(transformers.AutoConfig, source))
    tokenizer = load_once(transformers.AutoTokenizer, source)
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise ModelError(f"model {name!r} has no vocabulary: save its tokenizer beside it.")
    opened = TextModel(name, revision, source, random_seed, safetensors_only, config, tokenizer)
    return opened.checked()
