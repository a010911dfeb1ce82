import pytest

UNEVEN = [50, 7, 91, 3, 64, 18, 77, 29, 85, 12, 40, 33]


def plus(rows, name, values):
    return [[*row, value] for row, value in zip(rows, [name, *values], strict=True)]


def labelled(rows, values):
    return plus([row[:2] for row in rows], "label", values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, UNEVEN) for name in ("id", "ID", "sample_id", "sampleId", "index", "row", "uuid")),
        ("id", [f"{i:03}" for i in range(12)]),
        ("id", [10**17 + i for i in range(12)]),
        ("n", [i * 5 % 12 + 100 for i in range(12)]),
        ("n", sorted(UNEVEN)),
        ("n", sorted(UNEVEN, reverse=True)),
    ],
)
def test_an_id_is_no_feature(read, rows, name, values):
    examples = read(plus(rows, name, values))
    assert (examples.feature_names, examples.ids.tolist()) == (("width", "valid"), values)
    assert examples.notes[0].startswith(f"The column '{name}' is not a feature")


def test_the_id_column_is_preferred_to_the_index(read, rows):
    assert read(plus(plus(rows, "index", range(12)), "id", UNEVEN)).ids.tolist() == UNEVEN


def test_an_id_that_repeats_may_be_a_group(read, rows):
    examples = read(plus(rows, "speaker_id", [4, 4, 9] * 4))
    assert (examples.feature_names, examples.ids.tolist()) == (("width", "valid"), [*range(12)])
    assert "--group" in examples.notes[1]


@pytest.mark.parametrize("name", ["humid", "grid", "growth", "refractive_index", "idle", "y2"])
def test_a_feature_with_a_similar_name_stays(read, rows, name):
    examples = read(plus(rows, name, [value / 8 for value in UNEVEN]))
    assert (examples.feature_names, examples.notes) == (("width", "valid", name), ())


@pytest.mark.parametrize(("name", "values"), [("n", UNEVEN), ("token_index", [1, 2, 5] * 4)])
def test_a_possible_id_is_kept_with_a_note(read, rows, name, values):
    examples = read(plus(rows, name, values))
    assert examples.notes == (f"These features may be ids, but are kept: '{name}'.",)


def test_copies_of_the_label(read, refusal, rows):
    assert (
        "copies of the label, but are kept: 'code'" in read(plus(rows, "code", [3, 8] * 6)).notes[0]
    )
    table = plus(labelled(rows, [0, 1] * 6), "code", [0.0, 1.0] * 6)
    assert "column 'code': it is a copy of the label" in refusal(table)


def test_truth_values_are_features_and_empty_columns_are_not(read, rows):
    examples = read(plus(plus(rows, "flag", ["True", "FALSE", "false"] * 4), "blank", [""] * 12))
    assert examples.Z[:, 0, 2].tolist() == [1, 0, 0] * 4
    assert examples.notes == ("The column 'blank' is left out: it is empty.",)


def test_words_need_text_or_ignore(read, refusal, rows):
    table = plus(rows, "remark", ["fine"] * 12)
    assert "column 'remark', row 2: 'fine' is not a number" in refusal(table)
    assert "--text" in refusal(table) and "--ignore" in refusal(table)
    assert read(table, ignore=["Remark"]).notes == ("The column 'remark' is left out, as asked.",)
    assert "left out: 'width', 'valid'" in read(table, text="remark").notes[0]
    assert "no column is left" in refusal(rows, ignore=["width", "valid"])


@pytest.mark.parametrize("cell", ["oops", "NaN", "inf", "#DIV/0!", "1e999", ""])
def test_a_stray_cell_is_named(refusal, rows, cell):
    rows[7][0] = cell
    problem = f"'{cell}' is not a finite number" if cell else "the number is missing"
    assert f"data.csv, column 'width', row 8: {problem}" in refusal(rows)


def test_finding_the_label(read, refusal, rows):
    assert "no column 'lable'; did you mean 'label'?" in refusal(rows, label="lable")
    assert "it has 'width', 'valid', 'label'" in refusal(rows, ignore=["zzz"])
    assert "both --group and --label" in refusal(rows, label="label", group="label")
    assert "both --label and --ignore" in refusal(rows, label="label", ignore=["label"])
    rows[0][0] = "y"
    assert "name one of 'y', 'label' with --label" in refusal(rows)
    assert read(rows, label=" Label ").feature_names == ("y", "valid")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1.0", "2"], [1, 2]),
        (["-1.000000e+00", "1.000000e+00"], [-1, 1]),
        (["TRUE", "false"], [True, False]),
        (["None", "mild"], ["None", "mild"]),
        (["01", "02"], ["01", "02"]),
        ([" a", " b"], ["a", "b"]),
    ],
)
def test_labels_keep_their_type(read, rows, cells, labels):
    assert repr(read(labelled(rows, cells * 6)).y.tolist()) == repr(labels * 6)


def test_spaces_around_a_label_mean_nothing(read, rows):
    assert read(labelled(rows, [*"ababababab", " a ", "b"])).y.tolist() == [*"ab"] * 6


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*"ababababab", "", "a"], "row 12: the label is missing"),
        ([*"0101010101", "NA", "1"], "row 12: the label is missing ('NA')"),
        ([*"ababababab", "A", "b"], "row 12: the label 'A' differs from 'a' (row 2)"),
        (["ab", "c"] * 5 + ["a b", "c"], "row 12: the label 'a b' differs from 'ab' (row 2)"),
        ([*"0101010101", "0.5", "1"], "row 12: the label '0.5' looks continuous"),
        ([*"ababababab", "c", "c"], "row 12: the class 'c' has only 2 examples"),
        (UNEVEN, "if the label is continuous, bin it"),
        ("a" * 12, "there is only one class, 'a'"),
    ],
)
def test_bad_labels(refusal, rows, cells, message):
    line = refusal(labelled(rows, cells))
    assert line.startswith("data.csv, column 'label'") and message in line


def test_group_and_split_are_found_by_name(read, rows):
    parts = ["Training"] * 8 + ["DEV", "val", " eval", "Test"]
    table = plus(plus(rows, "Group", [1, 2, 3] * 4), "split", parts)
    examples = read(table)
    assert examples.feature_names == ("width", "valid")
    assert examples.groups.tolist() == [1, 2, 3] * 4
    assert examples.split.tolist() == ["train"] * 8 + ["validation"] * 2 + ["test"] * 2
    assert examples.notes[0] == "The column 'Group' is used as the group."
    other = read(table, group="valid", ignore=["split"])
    assert (other.feature_names, other.split) == (("width",), None)
    assert "The column 'Group' is left out: the group is 'valid'." in other.notes


def test_validation_stands_in_for_test(read, rows):
    examples = read(plus(rows, "part", ["train"] * 10 + ["valid"] * 2), split="part")
    assert examples.split.tolist() == ["train"] * 10 + ["test"] * 2
    assert "serves as the test part" in examples.notes[0]


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("split", [0] * 10 + [1] * 2, "row 2: 0 is ambiguous as a split; write train"),
        ("split", [True] * 10 + [False] * 2, "True is ambiguous"),
        ("split", ["train"] * 11 + ["holdout"], "row 13: 'holdout' is not a part of a split"),
        ("split", ["train"] * 11 + [""], "row 13: the split is missing"),
        ("split", ["train"] * 12, "a split needs train and test"),
        ("split", ["train", "test"] * 6, "the class 'café' occurs only in the test part"),
        ("split", ["train"] * 9 + ["test"] * 3, "'café' has only 4 examples outside the test"),
        ("group", [*range(11), "NA"], "row 13: the group is missing"),
        ("group", "a" * 12, "there is only one group"),
    ],
)
def test_bad_groups_and_splits(refusal, rows, name, cells, message):
    assert message in refusal(plus(rows, name, cells))
