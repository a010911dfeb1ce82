import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from probebook import intervene
from probebook.interventions.verdicts import ONLY_LABEL
from probebook_book.chapters.interventions import networks
from probebook_book.chapters.interventions.kinds import KINDS, draw_question
from probebook_book.chapters.interventions.trials import WARNINGS, rates, trial

EXPECTED = {
    "first": lambda t: t[0] > 0,
    "rare": lambda t: t[0] > networks.RARE,
    "size": lambda t: abs(t[0]) > networks.TYPICAL,
    "sum": lambda t: t[0] + t[1] > 0,
    "product": lambda t: t[0] * t[1] > 0,
    "largest": lambda t: t[:4].argmax(axis=0),
}


@pytest.mark.parametrize("rule", networks.RULES)
def test_a_network_follows_its_rule_exactly(rule, tmp_path):
    folder = networks.build_network(rule, tmp_path)
    words = networks.draw_words(300, np.random.default_rng(0))
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(networks.as_texts(words))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    answers = model(torch.tensor(inputs["input_ids"])).logits.argmax(dim=1).numpy()
    assert np.array_equal(answers, EXPECTED[rule](networks.traits_of(words).T))


@pytest.mark.parametrize(
    ("kind", "verdicts", "warnings"),
    [
        ("used", {"used"}, set()),
        ("unused", {"no_effect"}, set()),
        ("copied", {"no_effect", "inconclusive"}, {"nonlinear", "returns"}),
        ("absent", {"inconclusive"}, set()),
        ("correlated", {"used", "inconclusive"}, {"correlated"}),
        ("sign", {"inconclusive"}, set()),
    ],
)
def test_a_known_answer_is_found_or_doubted(kind, verdicts, warnings):
    row = trial(kind, 0, 0.02, seed=1)
    assert row["verdict"] in verdicts
    assert {name for name in WARNINGS if row[name]} == warnings


def test_a_concept_that_is_drawn_by_the_label_and_is_not_in_the_text_is_not_used(tmp_path):
    rng = np.random.default_rng(0)
    question = draw_question(KINDS["used"], rng) | {"layers": [2]}
    question["concept"] = rng.random(2000) < np.where(question["labels"], 0.7, 0.3)
    result = intervene(model=networks.build_network("first", tmp_path), **question)
    (row,) = result.tables["layers"].itertuples()
    assert (result.verdict, row.reason) == ("inconclusive", ONLY_LABEL)
    assert row.before_low > 0.6 and row.cost_low > 0.1


def test_only_the_opposite_verdict_without_a_warning_counts_as_wrong():
    verdicts = ["used", "no_effect", "no_effect", "inconclusive"]
    trials = pd.DataFrame({"verdict": verdicts} | dict.fromkeys(WARNINGS, False))
    trials.loc[1, "returns"] = True
    table = rates(pd.concat([trials.assign(kind="used"), trials[1:].assign(kind="unused")]))
    assert KINDS["used"].used and not KINDS["unused"].used
    assert table.query("outcome == 'wrong_without_warning'")["value"].tolist() == [0.25, 0]
