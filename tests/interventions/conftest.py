import numpy as np
import pytest
import tokenizers
import torch
import transformers

from probebook.backbones.text_model import open_model
from probebook.interventions.network import Network
from probebook.interventions.settings import InterventionSettings
from probebook.interventions.task import make_task

GOOD, BAD = ["good", "great", "fine"], ["bad", "worst", "dull"]
FILLERS = ["the", "a", "and", "this", "film", "movie", "is", "was", "it", "not", "so", "very"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *GOOD, *BAD, *FILLERS]
SIZE = {"vocab_size": len(VOCABULARY), "initializer_range": 0.3}
BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BLOCKS |= {"intermediate_size": 32, "max_position_embeddings": 32}
ENDS = {"bos_token_id": 2, "eos_token_id": 3}
NAMED = {"id2label": {0: "NEGATIVE", 1: "POSITIVE"}, "label2id": {"NEGATIVE": 0, "POSITIVE": 1}}
CONFIGS = {
    "bert": lambda: transformers.BertConfig(**BLOCKS, **SIZE, **NAMED),
    "distilbert": lambda: transformers.DistilBertConfig(
        dim=16, hidden_dim=32, n_layers=2, n_heads=2, max_position_embeddings=32, **SIZE
    ),
    "gpt2": lambda: transformers.GPT2Config(
        n_embd=16, n_layer=2, n_head=2, n_positions=32, **ENDS, **SIZE
    ),
    "llama": lambda: transformers.LlamaConfig(**BLOCKS, **ENDS, **SIZE),
    "mpnet": lambda: transformers.MPNetConfig(**BLOCKS, **SIZE),
    "modernbert": lambda: transformers.ModernBertConfig(
        **BLOCKS | ENDS | SIZE,
        pad_token_id=0,
        cls_token_id=2,
        sep_token_id=3,
        classifier_pooling="mean",
    ),
    "deberta": lambda: transformers.DebertaV2Config(**BLOCKS, **SIZE),
    "deberta_conv": lambda: transformers.DebertaV2Config(**BLOCKS, **SIZE, conv_kernel_size=3),
    "gemma4": lambda: gemma4(per_layer=4),
    "gemma4_plain": lambda: gemma4(per_layer=0),
    "albert": lambda: transformers.AlbertConfig(embedding_size=16, **BLOCKS, **SIZE),
}
HEADS = {
    "none": transformers.AutoModel,
    "classes": transformers.AutoModelForSequenceClassification,
    "masked": transformers.AutoModelForMaskedLM,
    "causal": transformers.AutoModelForCausalLM,
}
TEMPLATES = {"masked": "{text} it was [MASK] .", "causal": "{text} it was"}


def gemma4(per_layer):
    return transformers.Gemma4TextConfig(
        **BLOCKS | ENDS | SIZE,
        num_key_value_heads=2,
        head_dim=8,
        global_head_dim=8,
        vocab_size_per_layer_input=len(VOCABULARY),
        hidden_size_per_layer_input=per_layer,
    )


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The arguments that name a small random model with a head, and any template."""
    folders = {}

    def saved(architecture, head):
        if (architecture, head) not in folders:
            folder = folders[architecture, head] = tmp_path_factory.mktemp(architecture)
            numbers = {word: number for number, word in enumerate(VOCABULARY)}
            backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "[UNK]"))
            backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
            special = {"unk_token": "[UNK]"}
            if architecture.startswith("gemma4"):
                first = [("[CLS]", 2)]
                backend.post_processor = tokenizers.processors.TemplateProcessing(
                    "[CLS] $A", None, first
                )
            elif architecture not in ("gpt2", "llama"):
                special |= {"pad_token": "[PAD]", "mask_token": "[MASK]"}
                special |= {"cls_token": "[CLS]", "sep_token": "[SEP]"}
                ends = ("[SEP]", 3), ("[CLS]", 2)
                backend.post_processor = tokenizers.processors.BertProcessing(*ends)
            tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
            tokenizer.save_pretrained(folder)
            torch.manual_seed(5)
            HEADS[head].from_config(CONFIGS[architecture]()).save_pretrained(folder)
        asked = {"template": TEMPLATES[head], "words": ["bad", "good"]} if head in TEMPLATES else {}
        return {"model": str(folders[architecture, head])} | asked

    return saved


@pytest.fixture
def task_of():
    def task_of(given):
        return make_task(open_model(given["model"]), InterventionSettings.parse(given))

    return task_of


@pytest.fixture
def network_of(task_of):
    return lambda given, *options: Network(task_of(given), torch.device("cpu"), *options)


@pytest.fixture(scope="session")
def reviews():
    """Texts of three lengths, each with one word of praise or blame; and whether it is praise."""
    rng = np.random.default_rng(0)
    praise = rng.random(400) < 0.5
    texts = [
        " ".join([*rng.choice(FILLERS, rng.integers(4, 7)), rng.choice(GOOD if good else BAD)])
        for good in praise
    ]
    return texts, praise
