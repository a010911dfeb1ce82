import numpy as np
import pytest

from probebook.inputs.places import InputError
from probebook.interventions.matching import places
from probebook.interventions.question import read_question


@pytest.mark.parametrize(
    ("written", "answers", "expected"),
    [
        ("true false", "true false", [0, 1]),
        ("TRUE FALSE", "True False", [0, 1]),
        ("True False", "FALSE TRUE", [1, 0]),
        ("true false", "true maybe false", [0, 2]),
        ("true maybe false", "false True maybe", [1, 2, 0]),
        ("true false", "1 0", [0, 1]),
        ("1 0", "1 0", [0, 1]),
        ("1.0 0.0", "1 0", [0, 1]),
        ("1 0", "1.0 0.0", [0, 1]),
        ("-1 1", "+1 -1", [1, 0]),
        ("1 2", "1 2 3", [0, 1]),
        ("good Good!", "Good! GOOD", [1, 0]),
        # Places, as no label spells an answer, or one that is in its place anyway.
        ("true false", "bad good", [1, 0]),
        ("1 0", "true false", [1, 0]),
        ("0 2", "LABEL_0 LABEL_1 LABEL_2", [0, 2]),
        ("0 1", "0 some", [0, 1]),
        ("0 1 2", "1 2 3", [0, 1, 2]),
    ],
)
def test_a_files_labels_are_matched_by_spelling_before_place(tmp_path, written, answers, expected):
    rows = [f"text number {row},{label}" for row, label in enumerate(written.split() * 20)]
    (tmp_path / "texts.csv").write_text("\n".join(["text,answer", *rows]))
    labels = read_question(tmp_path / "texts.csv", "text", "answer", None, None, None).concept
    assert places(labels, answers.split(), "labels").tolist() == expected * 20


@pytest.mark.parametrize(
    ("labels", "answers", "message"),
    [
        ([True, False], "true no", "True spells the answer 'true', but False spells none"),
        ([0, 1], "1 -1", "1 spells the answer '1', but 0 spells none"),
        ([0, 3], "1 2 3", "3 spells the answer '3', but 0 spells none"),
        ([True, False], "true True false", "True could be any of the answers"),
        (["good", "bad"], "Good GOOD bad", "'good' could be any of the answers"),
        ([1, 5], "1 2", "5 is none of the model's answers"),
        (["0", "1"], "bad good", "'0' is none of the model's answers"),
    ],
)
def test_labels_that_could_be_read_in_two_ways_or_in_none_are_refused(labels, answers, message):
    with pytest.raises(InputError, match=message):
        places(np.array(labels), answers.split(), "labels")


def test_an_exact_spelling_settles_answers_that_differ_only_in_case():
    assert places(np.array(["Good", "bad"]), ["good", "Good", "bad"], "labels").tolist() == [1, 2]
