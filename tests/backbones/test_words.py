from itertools import pairwise

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers

from probebook import extract, extract_words
from probebook.backbones import resumption, words
from probebook.backbones.text_model import open_model
from probebook.sentences import WordsInText, find_spans

SENTENCES = [
    ["The", "film", "was", "unbelievably", "good", "!"],
    ["Do", "n't", "."],
    ["naïve", "cafés", "in", "New York", ",", "1,000", "🙂", "[SEP]", "film"],
    ["good"],
]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 300}
SIZES |= {"intermediate_size": 16, "max_position_embeddings": 64}
SPECIAL = {"special_tokens": ["[PAD]", "[UNK]", "[CLS]", "[SEP]"], "show_progress": False}


def tokenizer(kind):
    """One of the three usual kinds, which knows few words and so splits most."""
    if kind == "wordpiece":
        backend = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
        backend.normalizer = normalizers.BertNormalizer()
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        trainer = trainers.WordPieceTrainer(**SPECIAL)
    elif kind == "bytes":
        backend = tokenizers.Tokenizer(models.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.post_processor = processors.RobertaProcessing(
            ("[SEP]", 3), ("[CLS]", 2), True, False
        )
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(initial_alphabet=alphabet, **SPECIAL)
    else:
        backend = tokenizers.Tokenizer(models.BPE(unk_token="[UNK]"))
        backend.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.BpeTrainer(**SPECIAL)
    backend.train_from_iterator(["The film was good in", "unbel lie eve ably"], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]")


@torch.no_grad()
def by_growing_the_sentence(folder, sentence, bos=""):
    """A word's pieces are the tokens that it adds to the words before it."""
    reader = transformers.AutoTokenizer.from_pretrained(folder)
    ids = reader(bos + " ".join(sentence), return_tensors="pt").input_ids
    output = transformers.AutoModel.from_pretrained(folder)(ids, output_hidden_states=True)
    states, start = torch.cat(output.hidden_states), reader.num_special_tokens_to_add() // 2
    start += bool(bos)
    ends = [start + len(reader.tokenize(" ".join(sentence[:n]))) for n in range(len(sentence) + 1)]
    return [states[:, a:b].mean(1).numpy() for a, b in pairwise(ends)]


@pytest.mark.parametrize("kind", ["wordpiece", "bytes", "metaspace"])
def test_each_word_gets_the_mean_of_its_pieces(build, kind):
    folder = build("bert", SIZES, tokenizer(kind))
    expected = np.array([row for s in SENTENCES for row in by_growing_the_sentence(folder, s)])
    assert len(tokenizer(kind).tokenize("unbelievably")) > 1
    ours = extract_words(SENTENCES, folder)
    assert (ours.dtype, ours.shape) == (np.float32, (19, 3, 16))
    np.testing.assert_allclose(ours, expected, atol=1e-5)
    assert (extract_words(SENTENCES, folder, [-1, 0]) == ours[:, [2, 0]]).all()


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "bos"),
    [("distilbert/distilbert-base-uncased", ""), ("distilbert/distilgpt2", "<|endoftext|>")],
)
def test_a_real_model_gives_each_word_the_mean_of_its_pieces(name, bos):
    expected = [row for s in SENTENCES[:3] for row in by_growing_the_sentence(name, s, bos)]
    np.testing.assert_allclose(extract_words(SENTENCES[:3], name), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.hub
def test_gpt2_reads_the_real_text_and_a_word_gets_the_pieces_that_overlap_it():
    model, text = open_model("distilbert/distilgpt2"), "I can't go, sorry."
    forms = ["I", "ca", "n't", "go", ",", "sorry", "."]
    written = WordsInText(forms, text, find_spans(forms, text), "it")
    (found,) = words.tokenized([written], model, model.prefix)
    assert model.tokenizer.decode(found.tokens) == f"<|endoftext|>{text}"
    assert found.pieces == [[1], [2], [2, 3], [4], [5], [6], [7]]


@torch.no_grad()
def test_a_decoder_reads_the_text_behind_a_prefix_and_is_not_told_where_words_end(build):
    reader = tokenizer("metaspace")
    folder = build("gpt2", SIZES | {"bos_token_id": 2}, reader)
    ids = torch.tensor([[2, *reader("The film").input_ids]])
    output = transformers.AutoModel.from_pretrained(folder)(ids, output_hidden_states=True)
    the, film = torch.cat(output.hidden_states)[:, 1:].unbind(1)
    spaced = extract_words([["The", "fi", "lm"]], folder)
    written = extract_words([["The", "fi", "lm"]], folder, texts=["The film"])
    np.testing.assert_allclose(written, np.stack([the, film, film]), atol=1e-5)
    assert not np.allclose(written, spaced, atol=1e-3)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["good films"], r"texts\[0\] is 'good films', which the words of sentences\[0\] do not"),
        (["film good"], "do not spell"),
        ([None, None], "one string for each of the 1 sentences"),
    ],
)
def test_a_text_must_be_its_words(tiny_models, texts, message):
    with pytest.raises(ValueError, match=message):
        extract_words([["good", "film"]], tiny_models["distilbert"], texts=texts)


def test_a_sentence_is_computed_once_and_a_stopped_run_resumes(tiny_models, monkeypatch):
    model, calls, compute = tiny_models["distilbert"], [], words.compute_words
    a, b, c = ["the", "film"], ["not", "bad", "a", "movie"], ["good"]

    def counted(sentences, *rest):
        calls.append([len(each.pieces) for each in sentences])
        if len(calls) == 2:
            raise KeyboardInterrupt
        return compute(sentences, *rest)

    monkeypatch.setattr(resumption, "SHARD_SIZE", 2)
    monkeypatch.setattr(words, "compute_words", counted)
    with pytest.raises(KeyboardInterrupt):
        extract_words([a, b, c], model)
    first = extract_words([a, b, c], model)
    mixed = extract_words([c, b, b, a], model, [1])
    assert calls == [[2, 4], [1], [1]]
    assert (mixed == first[[6, 2, 3, 4, 5, 2, 3, 4, 5, 0, 1], 1:2]).all()
    assert len(extract_words([["the film"]], model)) == len(extract(["the film"], model, 64)) == 1


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        ([["good"], ["film", "\u200b"]], r"word 2 of sentences\[1\] is '\\u200b', which the"),
        ([["good"], ["film"] * 63], r"sentences\[1\] has 65 tokens.*at most 64"),
        ([["good", " "]], r"sentences\[0\]\[1\] is ' ', not a word"),
        ([["good", float("nan")]], r"sentences\[0\]\[1\] is nan"),
        (["good film"], r"sentences\[0\] must be a list of words"),
        ([["good"], []], r"sentences\[1\] is empty"),
        ([], "sentences is empty"),
    ],
)
def test_no_word_is_dropped_silently(build, sentences, message):
    with pytest.raises(ValueError, match=message):
        extract_words(sentences, build("bert", SIZES, tokenizer("wordpiece")))
