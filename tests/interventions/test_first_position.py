"""A causal model's first position holds no word, and takes no part in any edit."""

import numpy as np
import pytest
import torch
import transformers

from probebook import intervene
from probebook.inputs.places import InputError
from probebook.interventions.network import Network
from probebook.interventions.result import ERASERS

BOS, GOOD, IT, WAS = 2, 6, 20, 19


@pytest.mark.parametrize(
    ("architecture", "head", "expected", "spared"),
    [
        ("gpt2", "causal", [BOS, GOOD, IT, WAS], 1),
        ("gpt2", "classes", [BOS, GOOD], 1),
        ("gemma4_plain", "causal", [BOS, GOOD, IT, WAS], 1),  # Its tokenizer adds the BOS.
        ("bert", "classes", [BOS, GOOD, 3], 0),
    ],
)
def test_one_special_token_goes_first(saved, task_of, architecture, head, expected, spared):
    task = task_of(saved(architecture, head))
    assert (task.tokenize(["good"])[0], task.spared) == ([expected], spared)


def test_a_text_that_fills_the_model_keeps_the_prefix_and_the_template(saved, task_of):
    (ids,), cut = task_of(saved("gpt2", "causal")).tokenize(["good " * 30])
    assert (ids, cut) == ([BOS, *[GOOD] * 29, IT, WAS], 1)


@pytest.mark.parametrize("architecture", ["gpt2", "gemma4_plain"])
def test_a_text_without_a_token_is_refused(saved, task_of, architecture):
    task = task_of(saved(architecture, "causal") | {"template": "{text}"})
    with pytest.raises(InputError, match="position 1: the text has no token"):
        task.tokenize(["good", " "])


@pytest.fixture(scope="module")
def first_words(reviews):
    """The praise or blame comes first. Six of the texts have no other word."""
    texts = [" ".join(reversed(text.split())) for text in reviews[0]]
    alone = ["good", "great", "fine", "bad", "worst", "dull"]
    return texts + alone, np.append(reviews[1], [True] * 3 + [False] * 3)


def test_the_first_word_is_erased_and_a_huge_first_state_is_neither_fitted_nor_edited(
    saved, first_words, tmp_path, monkeypatch
):
    given = saved("gpt2", "causal") | {"template": "{text}"}
    model = transformers.AutoModelForCausalLM.from_pretrained(given["model"]).requires_grad_(False)
    model.transformer.wpe.weight[0, 0] = 1000
    model.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(given["model"]).save_pretrained(tmp_path)
    huge = model.transformer.wte.weight[BOS] + model.transformer.wpe.weight[0]
    run, edited = Network.run, []

    def watched(self, ids, keep=(), start=None, states=None):
        if self.shortcuts and start == 0 and ids.shape[1] < 9:  # The network's trials have 9.
            edited.append(states)
        return run(self, ids, keep, start, states)

    monkeypatch.setattr(Network, "run", watched)
    result = intervene(*first_words, **given | {"model": tmp_path}, layers=[0])
    assert all(torch.equal(states[:, 0], huge.expand(len(states), -1)) for states in edited)
    assert min(states.shape[1] for states in edited) == 2
    assert abs(result.run.arrays(ERASERS)["layer0.others.mean"]).max() < 2
    (row,) = result.tables["layers"].itertuples()
    assert row.before > 0.9 and row.after < 0.7  # An eraser from 160 texts is not exact.
