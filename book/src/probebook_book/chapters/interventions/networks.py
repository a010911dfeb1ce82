"""Small BERT classifiers whose weights are set by hand, so that what they use is known.

Every word has eight random *traits*, and a text's traits are their sums, scaled to be standard
normal. The first block adds them up, the second applies a rule to them, and the head reads the
result from the first token. A trait that the rule ignores is carried through every layer unused.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

TRAITS, WORDS_A_TEXT, WIDTH = 8, 6, 32
_DRAWN = np.random.default_rng(0).normal(size=(400, TRAITS))
# Exactly uncorrelated over the vocabulary, so that the traits of random texts are too.
LEXICON = np.linalg.qr(_DRAWN - _DRAWN.mean(axis=0))[0] * (len(_DRAWN) / WORDS_A_TEXT) ** 0.5
# With a huge epsilon, and a gain that makes up for it, LayerNorm does nothing but centre.
_GAIN = 1e4


@dataclass(frozen=True)
class Rule:
    """The scores are ``mix @ reads @ traits + bias``; if ``folded``, ``mix @ |reads @ traits|``."""

    reads: list[list[float]]
    mix: list[list[float]]
    bias: float = 0  # in favour of the last class
    folded: bool = False


RARE = 1.645  # A trait exceeds this in one text of twenty.
TYPICAL = 0.674  # Its size exceeds this in half of the texts.
RULES = {
    "first": Rule([[1]], [[0], [1]]),
    "rare": Rule([[1]], [[0], [1]], bias=-RARE),
    "size": Rule([[1]], [[0], [1]], bias=-TYPICAL, folded=True),
    "sum": Rule([[1, 1]], [[0], [1]]),
    "product": Rule([[1, 1], [1, -1]], [[0, 0], [1, -1]], folded=True),  # the product's sign
    "largest": Rule(np.eye(4).tolist(), np.eye(4).tolist()),
}


def draw_words(n: int, rng: np.random.Generator) -> np.ndarray:
    """``n`` random texts, as the numbers of their words."""
    return rng.integers(len(LEXICON), size=(n, WORDS_A_TEXT))


def traits_of(words: np.ndarray) -> np.ndarray:
    """(texts, traits)."""
    return LEXICON[words].sum(axis=1)


def as_texts(words: np.ndarray) -> list[str]:
    """Such as ``w17 w203 w5 w88 w312 w41``."""
    return [" ".join(f"w{word}" for word in text) for text in words.tolist()]


def build_network(rule: str, folder: str | Path) -> Path:
    """Save the network for one of ``RULES`` in ``folder``, with its tokenizer."""
    import tokenizers
    import torch
    import transformers

    names = [*(f"w{word}" for word in range(len(LEXICON))), "[CLS]", "[UNK]"]
    vocabulary = {name: number for number, name in enumerate(names)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    first = [("[CLS]", vocabulary["[CLS]"])]
    backend.post_processor = tokenizers.processors.TemplateProcessing("[CLS] $A", None, first)
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(names),
        hidden_size=WIDTH,
        num_hidden_layers=2,
        num_attention_heads=1,
        intermediate_size=2 * len(RULES[rule].reads),
        max_position_embeddings=16,
        hidden_act="relu",
        layer_norm_eps=_GAIN**2,
        num_labels=len(RULES[rule].mix),
        pad_token_id=None,
    )
    with torch.random.fork_rng(devices=[]):
        network = transformers.BertForSequenceClassification(config).requires_grad_(False)
    weights = _weights(RULES[rule])
    for name, parameter in network.named_parameters():
        parameter.fill_(_GAIN if name.endswith("LayerNorm.weight") else 0)
        parameter += torch.as_tensor(weights.get(name.removeprefix("bert."), 0)).float()
    network.save_pretrained(folder)
    return Path(folder)


def _weights(rule: Rule) -> dict[str, np.ndarray]:
    """The weights that are not zero. Without queries and keys, attention is a plain mean."""
    # Three random subspaces that centring leaves alone: for a word's traits, a text's, and scores.
    drawn = np.random.default_rng(1).normal(size=(WIDTH, 3 * TRAITS))
    word, text, score = np.split(np.linalg.qr(drawn - drawn.mean(axis=0))[0], 3, axis=1)
    reads, mix = np.array(rule.reads), np.array(rule.mix)
    reads, score = reads @ text.T[: reads.shape[1]], score[:, : len(mix)]
    # Two ReLUs make up each of the rule's terms: their sum is its size, their difference its value.
    both_signs = np.hstack([mix, mix if rule.folded else -mix])
    return {
        "embeddings.word_embeddings.weight": np.pad(LEXICON @ word.T, ((0, 2), (0, 0))),
        "encoder.layer.0.attention.self.value.weight": np.eye(WIDTH),
        "encoder.layer.0.attention.output.dense.weight": (1 + WORDS_A_TEXT) * text @ word.T,
        "encoder.layer.1.intermediate.dense.weight": np.vstack([reads, -reads]),
        "encoder.layer.1.output.dense.weight": score @ both_signs,
        "encoder.layer.1.output.dense.bias": rule.bias * score[:, -1],
        "pooler.dense.weight": np.pad(0.2 * score.T, ((0, WIDTH - len(mix)), (0, 0))),
        "classifier.weight": 10 * np.eye(len(mix), WIDTH),
    }
