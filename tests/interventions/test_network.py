import pytest
import torch
import transformers

from probebook import extract
from probebook.backbones.loading import ModelError
from probebook.backbones.precision import has_bfloat16
from probebook.interventions import network as networks
from probebook.settings import SettingsError

TEXTS = ["this film is good", "the movie was dull"]
# The position that the head reads, and whether it reads others too.
MODELS = {
    ("bert", "classes"): (0, False),
    ("bert", "masked"): (-3, False),
    ("distilbert", "masked"): (-3, False),
    ("mpnet", "classes"): (0, False),
    ("modernbert", "classes"): (0, True),
    ("gpt2", "classes"): (-1, False),
    ("gpt2", "causal"): (-1, False),
    ("llama", "causal"): (-1, False),
}


def tokens(network):
    return torch.tensor(network.task.tokenize(TEXTS)[0])


def additions(network):
    """Each module's hooks, and whether its ``forward`` has been replaced."""
    return [
        (len(each._forward_hooks), len(each._forward_pre_hooks), "forward" in vars(each))
        for each in network.module.modules()
    ]


@pytest.mark.parametrize(("architecture", "head"), MODELS)
def test_a_pass_from_the_edited_layer_equals_the_whole_pass(saved, network_of, architecture, head):
    given = saved(architecture, head)
    network = network_of(given)
    assert network.shortcuts and (network.readout, network.pools) == MODELS[architecture, head]
    assert network.bypassed == []
    ids = tokens(network)
    scores, states = network.run(ids, [0, 1, 2])
    plain = network.task.loader.from_pretrained(given["model"]).eval()
    plain.config.pad_token_id = 0
    expected = plain(ids).logits.detach()
    if head != "classes":
        expected = expected[:, network.readout, [9, 6]]  # "bad" and "good"
    torch.testing.assert_close(scores, expected)
    assert not torch.allclose(scores[0], scores[1], atol=1e-3)
    for layer, found in states.items():
        for network.shortcuts in (True, False):
            swapped = network.run(ids, start=layer, states=found.flip(0))[0]
            torch.testing.assert_close(swapped, expected.flip(0))


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_layers_are_those_of_extract(saved, network_of, architecture):
    given = saved(architecture, "classes")
    network = network_of(given)
    states = network.run(tokens(network), [0, 1, 2])[1]
    means = torch.stack(
        [states[layer][:, network.task.spared :].mean(1) for layer in range(3)], dim=1
    )
    torch.testing.assert_close(means, torch.from_numpy(extract(TEXTS, given["model"], 32)))


def test_shortcuts_spare_the_earlier_blocks_and_the_vocabulary(saved, network_of):
    network = network_of(saved("distilbert", "masked"))
    ids, seen = tokens(network), []
    states = network.run(ids, [1])[1][1]
    for module in (*(block.ffn for block in network.blocks), network.module.vocab_projector):
        module.register_forward_hook(lambda _, __, output: seen.append(tuple(output.shape)))
    network.run(ids, start=1, states=states)
    assert seen == [(2, 10, 16), (2, 1, 2)]


def test_a_model_whose_blocks_cannot_be_skipped_gets_whole_passes(saved, network_of, monkeypatch):
    block = transformers.models.bert.modeling_bert.BertLayer
    forward, shared = block.forward, []

    def sharing(self, hidden_states, *args, **options):
        """The second block takes something from the first behind the hidden states' back."""
        if self.attention.self.layer_idx == 0:
            shared[:] = [hidden_states]
            return forward(self, hidden_states, *args, **options)
        return forward(self, hidden_states, *args, **options) + shared.pop()

    monkeypatch.setattr(block, "forward", sharing)
    network = network_of(saved("bert", "classes"))
    assert not network.shortcuts and network.bypassed == [1]


@pytest.mark.parametrize(
    ("architecture", "head", "bypassed"),
    [
        ("gemma4", "causal", [0, 1]),
        ("gemma4_plain", "causal", []),
        ("deberta_conv", "classes", [0]),
        ("deberta", "classes", []),
    ],
)
def test_paths_past_a_layer_are_found_by_trial(saved, network_of, architecture, head, bypassed):
    assert network_of(saved(architecture, head)).bypassed == bypassed


def test_nothing_stays_on_the_model_after_an_error(saved, network_of):
    network = network_of(saved("gpt2", "causal"))
    ids, before = tokens(network), additions(network)
    scores = network.run(ids)[0]
    with pytest.raises(RuntimeError):
        network.run(ids, start=1, states=torch.zeros(2, 6, 5))
    assert additions(network) == before
    assert torch.equal(network.run(ids)[0], scores)


@pytest.mark.skipif(not has_bfloat16("cpu"), reason="needs bfloat16 instructions")
def test_bfloat16_only_rounds(saved, network_of):
    exact, rounded = (network_of(saved("bert", "masked"), p) for p in ("float32", "bfloat16"))
    difference = exact.run(tokens(exact))[0] - rounded.run(tokens(exact))[0]
    assert 0 < difference.abs().max() < 0.1


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (("bert", "masked"), {"template": "it was [MASK] ."}, "slot {text}"),
        (("bert", "masked"), {"template": "{text} it was"}, r"must hold \[MASK\] once"),
        (("gpt2", "causal"), {"template": "{text} [MASK]"}, r"must have no \[MASK\]"),
        (("bert", "masked"), {"words": ["bad", "very good"]}, "'very good' is 2 tokens"),
        (("gpt2", "causal"), {"words": ["bad", "very good"]}, "'very good' is 2 tokens"),
        (("gpt2", "causal"), {"words": ["bad", "superb"]}, "'superb' is not in"),
        (("gpt2", "causal"), {"words": ["bad"]}, "two or more"),
        (("gpt2", "causal"), {"words": None}, "go together"),
        (("gpt2", "causal"), {"max_length": 3}, "max_length must be 4 to 32"),
        (("bert", "none"), {}, "no classification head"),
        (("bert", "masked"), {"words": None, "template": None}, "no classification head"),
    ],
)
def test_a_question_that_cannot_be_put_is_refused_before_the_weights_load(
    saved, network_of, monkeypatch, model, change, message
):
    monkeypatch.delattr(networks.Network, "__init__")
    with pytest.raises(SettingsError, match=message):
        network_of(saved(*model) | change)


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("[CLS] {text} it was [MASK] . [SEP]", "good"),
        ("{text} it was [MASK] .", "[CLS] good [SEP]"),
    ],
)
def test_special_tokens_that_were_typed_are_not_doubled(saved, task_of, template, text):
    plain, typed = (
        task_of(saved("bert", "masked") | each) for each in ({}, {"template": template})
    )
    assert (typed.tokenize([text]), typed.readout) == (plain.tokenize(["good"]), plain.readout)


def test_a_huge_text_is_not_tokenized_whole(saved, task_of, monkeypatch):
    task, sizes = task_of(saved("bert", "masked") | {"max_length": 8}), []
    tokenizer = type(task.model.tokenizer)
    call = tokenizer.__call__

    def measured(self, texts, **options):
        sizes.extend(map(len, texts))
        return call(self, texts, **options)

    expected = task.tokenize(["this film"])[0]
    monkeypatch.setattr(tokenizer, "__call__", measured)
    assert task.tokenize(["this film " + "good " * 10**6]) == (expected, 1)
    assert max(sizes) < 10**5


def test_a_missing_head_or_shared_blocks_are_refused(saved, network_of):
    with pytest.raises(ModelError, match="no such head"):
        network_of(saved("bert", "masked") | saved("bert", "none"))
    with pytest.raises(ModelError, match=r"cannot be edited.*one stack of blocks"):
        network_of(saved("albert", "classes"))


@pytest.mark.parametrize("template", ["{text} it was [MASK] .", "a [MASK] film . {}"])
def test_a_long_text_loses_its_end_and_the_template_keeps_its_mask(saved, task_of, template):
    task = task_of(saved("bert", "masked") | {"template": template, "max_length": 10})
    (long, masked), cut = task.tokenize(["this film is so very very dull", "[MASK]"])
    read = task.model.tokenizer.decode(long[1:-1])
    assert (read, cut) == (template.replace("{}", "{text}").format(text="this film is so"), 1)
    assert long[task.readout] == masked[task.readout] == 4
