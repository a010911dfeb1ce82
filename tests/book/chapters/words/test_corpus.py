import numpy as np
import pytest

from probebook.inputs.places import InputError
from probebook.settings import SettingsError
from probebook_book.chapters.words.corpus import describe_test_words, load_words
from probebook_book.chapters.words.settings import WordsSettings


def load(files, **given):
    return load_words(WordsSettings.parse(files | given))


def test_a_new_tag_is_an_error_in_the_test_part_and_is_left_out_of_validation(treebank):
    words = load(treebank)
    assert [len(words["label"][words.part(s)]) for s in ("validation", "test")] == [120, 161]
    described = describe_test_words(words)
    assert described.iloc[-1].tolist()[:3] == ["s40:1", "INTJ", "VERB"]
    assert described["unseen"].sum() == 1 == described["unseen"].iloc[-1]
    types = words["type"][words.part("test")]
    assert (described["ambiguous"] == (types == "film")).all()
    plain = described.query("ambiguous == 0 and unseen == 0")
    assert (plain["most_frequent"] == plain["label"]).all()


def test_words_without_the_feature_stay_in_their_sentences(treebank):
    words = load(treebank, column="number")
    everything = np.array([form for sentence in words.sentences for form in sentence])
    assert set(words["label"]) == {"Sing", "Plur"} and len(everything) > 2 * len(words["label"])
    assert (
        everything[words.positions] == np.where(words["label"] == "Sing", "film", "movie")
    ).all()


def test_a_sample_takes_whole_sentences_and_at_least_the_words_asked_for(treebank):
    words = load(treebank, n_train=101)
    assert words.part("train") == slice(0, 104)
    assert (words.table[words.part("train")].groupby("sentence").size() == 4).all()


def test_a_word_that_is_left_out_is_noted_with_its_file(treebank, tmp_path):
    soft = treebank["dev_file"].read_text().replace("\tgood\t", "\t\N{SOFT HYPHEN}\t", 1)
    (file := tmp_path / "soft.conllu").write_text(soft, "utf-8")
    ((name, note),) = load(treebank, dev_file=file, n_train=101).notes
    assert name == "soft.conllu" and "no visible character are left out: 1," in note


def test_a_malformed_file_is_named_with_its_line(treebank, tmp_path):
    lines = treebank["dev_file"].read_text().splitlines()
    lines[8] = lines[8].replace("\t", " ", 1)
    (broken := tmp_path / "broken.conllu").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"broken\.conllu, line 9: a word needs 10 fields"):
        load(treebank, dev_file=broken)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"column": "Numbr"}, "did you mean 'Number'"),
        ({"column": "xpos"}, "train.conllu: 0 of its sentences have a word with 'xpos'"),
        ({"column": "deprel"}, "every word has the same 'deprel'"),
        ({"dev_file": None}, "three different files"),
        ({"test_file": "absent.conllu"}, "test_file cannot be 'absent.conllu': there is no such"),
        ({"layers": 0}, "a layer above 0"),
    ],
)
def test_what_cannot_be_probed_is_refused_with_the_reason(treebank, given, message):
    with pytest.raises((InputError, SettingsError), match=message):
        load(treebank, **given)
