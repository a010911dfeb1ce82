"""A recipe serves the features that ``extract`` gives, also after it was stored."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from probebook import extract
from probebook.auditing.features.encoder import Encoder
from probebook.backbones.passages import passages
from probebook.backbones.recipe import LATEST_RULES, Recipe
from probebook.inputs.examples import check_examples
from probebook.inputs.places import InputError
from probebook.settings import SettingsError

TEMPLATE = "{% for m in messages %}<turn>{{ m.role }}:{{ m.content }}<end>{% endfor %}"
CHATS = [[{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "Fine."}]]


@pytest.fixture
def recipe(tiny, by_byte, tmp_path):
    tiny("llama").save_pretrained(tmp_path / "model")
    by_byte(TEMPLATE).save_pretrained(tmp_path / "model")
    return Recipe("texts", str(tmp_path / "model"), rules=LATEST_RULES)


def stored_and_reopened(encoder):
    return Encoder.reopen(Recipe(**json.loads(json.dumps(asdict(encoder.recipe)))), "cpu")


def test_a_role_at_the_heads(recipe):
    how = {"site": "heads", "tokens": "assistant"}
    encoder = stored_and_reopened(Encoder.open(replace(recipe, **how), "cpu"))
    assert (encoder.layers, encoder.heads, encoder.width) == (range(1, 3), 4, 24)
    Z, cut_short = encoder.encode(CHATS, [2])
    assert (Z.shape, cut_short) == ((1, 1, 24), 0)
    assert (encoder.by_head(Z) == extract(CHATS, recipe.model, layers=[2], **how)).all()
    tokens = [each.ids for each in passages(CHATS, encoder)]
    assert tokens == encoder.model.tokenizer.apply_chat_template(CHATS).input_ids
    with pytest.raises(InputError, match="among 1 to 2"):
        encoder.encode(CHATS, [0])
    with pytest.raises(InputError, match="take no spans"):
        encoder.encode(["Fine."], [1], np.array([[0, 4]]))


def test_a_probe_of_spans_is_not_served_whole_texts(recipe):
    texts, spans = ["in Rome", "Oslo is"], np.array([[3, 7], [0, 4]])
    examples = check_examples(np.eye(2), [0, 1], purpose="score")
    examples = replace(examples, Z=None, texts=texts, spans=spans)
    encoder = stored_and_reopened(Encoder.open(recipe, "cpu").scaled_to(examples))
    expected = extract(texts, recipe.model, layers=[1], tokens=spans)
    assert (encoder.features(examples, [1])[0] == expected).all()
    with pytest.raises(InputError, match="each text needs one"):
        encoder.encode(texts, [1])


def test_a_role_is_not_for_words(recipe):
    with pytest.raises(SettingsError, match="not for words"):
        Encoder.open(replace(recipe, reads="words", tokens="user"), "cpu")
