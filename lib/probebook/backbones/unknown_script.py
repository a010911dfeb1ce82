"""Refuse texts in a script that a model's tokenizer lacks."""

import random
from collections.abc import Sequence

from probebook.backbones.text_model import TextModel

MOST_UNREAD = 0.2  # the share of the texts that may be lost on the model
_SAMPLE, _CHARACTERS = 500, 300


def check_script(texts: Sequence[str], model: TextModel) -> None:
    """Raise a ``ValueError`` if over a fifth of the texts lose most letters to unknown tokens.

    Only letters count, so emoji and other symbols refuse nothing. A fixed sample of the texts is
    judged by their beginnings, which costs little beside reading cached features.
    """
    tokenizer = model.tokenizer
    if (unknown := tokenizer.unk_token_id) is None or not len(texts):
        return
    rows = sorted(random.Random(0).sample(range(len(texts)), min(len(texts), _SAMPLE)))
    # Some corpora spell the unknown token out, and GPT-2's is also its end of text.
    sample = [texts[row][:_CHARACTERS].replace(tokenizer.unk_token, " ") for row in rows]
    tokens = tokenizer(sample, add_special_tokens=False, verbose=False)["input_ids"]
    unread = []
    for text, ids in zip(sample, tokens, strict=True):
        if unknown in ids:
            known = tokenizer.decode([token for token in ids if token != unknown])
            if _letters(known) < _letters(text) / 2:
                unread.append(text)
    if (share := len(unread) / len(sample)) > MOST_UNREAD:
        of_tokens = sum(ids.count(unknown) for ids in tokens) / sum(map(len, tokens))
        raise ValueError(
            f"{model.name} cannot read these texts: {of_tokens:.0%} of their tokens are unknown to "
            f"its tokenizer, and {share:.0%} of the texts lose most of their letters, such as "
            f"{unread[0][:30]!r}. Choose a model that knows their script, or remove those texts."
        )


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))
