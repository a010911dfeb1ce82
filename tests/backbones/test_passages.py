"""Conversations, roles and spans, and the features of single tokens."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from probebook import extract, extract_tokens
from probebook.backbones import extraction, long_texts, passages


def template(content="m.content", opening="{{ bos_token }}"):
    turn = "<turn>{{ m.role }}\n{{ " + content + " }}<end>\n"
    return opening + "{% for m in messages %}" + turn + "{% endfor %}"


def chat(*contents):
    roles = ["user", "assistant"] * len(contents)
    return [{"role": role, "content": each} for role, each in zip(roles, contents, strict=False)]


PLAIN = template()
WITH_DEFAULT = template(opening="<turn>system\nSay yes, assistant.<end>\n")
ECHO = chat("Say yes", "yes", "assistant", " yes\n")


@pytest.fixture
def model(tiny):
    return tiny("llama")


@torch.no_grad()
def states(model, ids):
    """(tokens, layers, width)"""
    output = model(torch.tensor([ids]), output_hidden_states=True)
    return torch.stack(output.hidden_states, dim=2)[0].numpy()


@pytest.mark.parametrize("adds_bos", [True, False])
@pytest.mark.parametrize("chat_template", [PLAIN, WITH_DEFAULT])
def test_the_model_reads_the_templates_tokens_and_a_reply_is_found_by_its_place(
    model, by_byte, chat_template, adds_bos
):
    tokenizer, conversation = by_byte(chat_template, adds_bos), chat("Say yes", "yes")
    whole = states(model, tokenizer.apply_chat_template(conversation)["input_ids"])
    ours = partial(extract, [conversation], model, tokenizer=tokenizer)
    np.testing.assert_allclose(ours()[0], whole[1:].mean(0), atol=1e-4)
    np.testing.assert_allclose(ours(tokens="assistant")[0], whole[-5:-2].mean(0), atol=1e-4)
    np.testing.assert_allclose(ours(tokens="assistant", pooling="last")[0], whole[-3], atol=1e-4)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("m.content", "yes yes\n"),
        ("m.content | trim", "yesyes"),
        ("m.content | upper", "YES YES\n"),
        ("m.content ~ '|again|' ~ m.content | trim", "yesyes yes\nyes"),
        ("m.content if loop.last else '-'", " yes\n"),
        ("m.content.split('y')[-1]", "eses\n"),
        ("('' if 'y' in m.content else '(none)') ~ m.content", "yes yes\n"),
    ],
)
def test_a_role_is_the_content_of_all_its_turns_as_the_template_shows_it(
    model, by_byte, content, expected
):
    found = extract_tokens([ECHO], model, tokenizer=by_byte(template(content)), tokens="assistant")
    assert "".join(found.tokens[0]) == expected
    assert found.offsets[0][0, 0] > found.texts[0].index("<turn>assistant")


def test_a_template_without_headers_gets_a_bos_and_loses_no_content(model, by_byte):
    tokenizer = by_byte("{% for m in messages %}{{ m.content }}<end>{% endfor %}", adds_bos=False)
    found = extract_tokens([chat("hi", "yes")], model, tokenizer=tokenizer, tokens="user")
    expected = states(model, tokenizer("<s>hi").input_ids)[1:]
    np.testing.assert_allclose(found.features[0], expected, atol=1e-4)


@pytest.mark.parametrize("adds_bos", [True, False])
def test_a_span_counts_characters_of_the_text_as_it_was_given(model, by_byte, adds_bos):
    tokenizer, spans = by_byte(adds_bos=adds_bos), np.array([[3, 7], [6, 10]])
    given = {"texts": ["Ça Rome Rome", "<s>Ça Rome Rome"], "tokenizer": tokenizer, "tokens": spans}
    whole = states(model, tokenizer("<s>Ça Rome Rome", add_special_tokens=False).input_ids)
    for pooling, expected in {"mean": whole[5:9].mean(0), "last": whole[8]}.items():
        found = extract(model=model, pooling=pooling, **given)
        np.testing.assert_allclose(found, [expected] * 2, atol=1e-4)


@pytest.mark.parametrize("window", [long_texts.WINDOW, 32])
def test_truncation_on_either_side_keeps_the_first_token_and_the_right_places(
    model, by_byte, window, monkeypatch
):
    for module in (long_texts, passages):
        monkeypatch.setattr(module, "WINDOW", window)
    monkeypatch.setattr(long_texts, "_MARGIN", 4)
    tokenizer, conversation = by_byte(PLAIN), chat("q" * 100, "r" * 100 + "yes")
    ids = tokenizer.apply_chat_template(conversation)["input_ids"]
    ours = partial(extract_tokens, model=model, max_length=12, tokenizer=tokenizer)
    left = ours([conversation], tokens="assistant", truncation_side="left")
    np.testing.assert_allclose(left.features[0], states(model, [0, *ids[-11:]])[1:-2], atol=1e-4)
    assert ours([conversation], tokens="user").tokens == [list("qqqqq")]
    found = ours(["x" * 99 + "Rome."], tokens=[(99, 103)], truncation_side="left")
    assert found.tokens == [list("Rome")] and found.offsets[0][0].tolist() == [99, 100]


LONG = "a" * 30
REFUSING = "{% if messages[1] is defined %}{{ raise_exception('one turn') }}{% endif %}" + PLAIN


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (chat("hi"), {"tokens": "assistant"}, "no message has the role 'assistant'"),
        (chat("hi", " "), {"tokens": "assistant"}, "the messages .* are empty"),
        ("hi", {"tokens": "assistant"}, "it is a string"),
        (chat(LONG, "yes"), {"tokens": "assistant"}, "on the right removes tokens of the role"),
        (chat("hi", LONG), {"tokens": "user", "pooling": "last"}, "on the left removes"),
        ([{"role": "user"}], {}, "message 1 needs a 'role' and a 'content'"),
        ({"role": "user", "content": "hi"}, {}, "nor a list of messages"),
        ([], {}, "nor a list of messages"),
        (LONG, {"tokens": [(0, 1), (29, 30)]}, r"removes tokens of the span \(29, 30\)"),
        (LONG, {"tokens": [(0, 1), (20, 30)]}, "removes tokens of the span"),
        (LONG, {"tokens": [(0, 1), (0, 5)], "pooling": "last"}, "on the left removes"),
        ("hi", {"tokens": [(0, 1), (1, 3)]}, "not a span within its 2 characters"),
        ("hi", {"tokens": [(0, 1), (1, 1)]}, "not a span"),
        ("hi", {"tokens": [(0, 1), (0, np.nan)]}, "not two whole numbers"),
        ("<s>hi", {"tokens": [(0, 1), (0, 3)]}, "has no tokens"),
        (chat("hi"), {"tokens": [(0, 1), (0, 1)]}, "by a role, not by a span"),
    ],
)
def test_an_error_names_the_row(model, by_byte, second, options, message):
    first = "hi" if isinstance(options.get("tokens"), list) else chat("a", "b")
    with pytest.raises(ValueError, match=rf"texts\[1\]: .*{message}"):
        extract([first, second], model, 28, tokenizer=by_byte(PLAIN), **options)


@pytest.mark.parametrize(
    ("chat_template", "message"),
    [
        (None, "has no chat template"),
        (REFUSING, "the chat template refuses it: one turn"),
        (template("m.content if m.role == 'user' else ''"), "leaves out the messages"),
        (template("m.content | length ~ ':' ~ m.content"), "rewrites message 2"),
    ],
)
def test_a_template_that_does_not_show_the_role_is_refused(model, by_byte, chat_template, message):
    with pytest.raises(ValueError, match=rf"texts\[0\]: .*{message}"):
        extract([chat("hi", "yes")], model, tokenizer=by_byte(chat_template), tokens="assistant")


def test_one_span_does_not_pass_for_two_texts(model, by_byte):
    with pytest.raises(ValueError, match=r"for each of the 2 texts, but its shape is \(2,\)"):
        extract(["hi", "ho"], model, tokenizer=by_byte(), tokens=(0, 1))


def test_the_cache_keeps_roles_spans_and_whole_texts_apart(model, by_byte, tmp_path, monkeypatch):
    tokenizer = by_byte(PLAIN)
    model.save_pretrained(folder := tmp_path / "model")
    tokenizer.save_pretrained(folder)
    calls = [([ECHO], tokens) for tokens in (None, "user", "assistant")]
    calls += [(["Rome Rome"] * 2, tokens) for tokens in (None, [(0, 4), (5, 9)])]
    for again in (False, True):
        for texts, tokens in calls:
            expected = extract(texts, model, tokenizer=tokenizer, tokens=tokens, layers=[1])
            with monkeypatch.context() as patch:
                if again:
                    patch.setattr(extraction, "compute_passages", None)
                found = extract(texts, folder, tokens=tokens, layers=[1])
            np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("architecture", "ends"), [("distilbert", 1), ("gpt2", 0)])
def test_the_tokens_are_those_that_extract_pools(tiny_models, architecture, ends):
    texts, folder = ["good", "the Zorro film", "not bad"], tiny_models[architecture]
    found = extract_tokens(texts, folder, layers=[2, 1])
    assert found.tokens[1] == ["[CLS]"] * ends + ["the", "Zorro", "film"] + ["[SEP]"] * ends
    assert found.offsets[1][ends + 1].tolist() == [4, 9]
    means = [each.mean(0) for each in found.features]
    np.testing.assert_allclose(means, extract(texts, folder, layers=[2, 1]), atol=1e-5)
    assert (found.layer(-1)[2] == found[2].features[:, 0]).all()
    assert [each.text for each in found] == texts and found[[2, 0]].texts == ["not bad", "good"]
    with pytest.raises(ValueError, match="Layer 0 was not extracted"):
        found.layer(0)


def test_the_tokens_of_heads(model, by_byte):
    given = {"texts": ["film"], "model": model, "tokenizer": by_byte(), "site": "heads"}
    found = extract_tokens(**given)
    assert found.features[0].shape == (4, 2, 4, 6) and found.layer(1)[0].shape == (4, 24)
    np.testing.assert_allclose(found.features[0][-1], extract(**given, pooling="last")[0])


def test_spans_may_be_two_columns_of_a_frame(tiny, by_byte):
    spans = pd.DataFrame({"start": [0, 1], "end": [2, 4]})
    found = extract_tokens(["abc", "defg"], tiny("llama"), tokens=spans, tokenizer=by_byte())
    assert found.tokens == [["a", "b"], ["e", "f", "g"]]


@pytest.mark.parametrize("text", ["so \ud83d", chat("Well?", "so \ud83d")], ids=["text", "chat"])
def test_half_of_a_character_is_refused_with_its_row(tiny, by_byte, text):
    with pytest.raises(ValueError, match=r"texts\[1\]: '\\ud83d' is only half of a character"):
        extract(["so 😀", text], tiny("llama"), tokenizer=by_byte(PLAIN))
