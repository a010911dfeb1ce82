import gzip

import numpy as np
import pytest

from probebook.inputs import examples as checked
from probebook.inputs.treebank import read_treebank

SENTENCE = """\
# sent_id = s{0}
1-2\tDogs're\t_\t_\t_\t_\t_\t_\t_\t_
1\tDogs\tdog\tNOUN\tNNS\tNumber=Plur\t3\tnsubj\t_\t_
2\t're\tbe\tAUX\t{1}\t_\t3\tcop\t_\t_
2.1\tghost\tghost\tX\t_\t_\t_\t_\t3:dep\t_
3\t# 1\t#\tNOUN\t.\tNumber=Sing|Person=1,2\t0\troot\t_\t_

"""
TEXT = "".join(
    (f"# newdoc id = d{i}\n" if i % 3 == 0 else "") + SENTENCE.format(i, "VBP" if i else "RARE")
    for i in range(6)
)


def test_words(read):
    windows = ("\ufeff" + TEXT.rstrip()).replace("\n", "\r\n")
    packed = gzip.compress(TEXT.encode())
    for content, name in [(TEXT, "a.conllu"), (windows, "a.conllu"), (packed, "a.conllu.gz")]:
        examples = read(content, name)
        assert examples.sentences == [["Dogs", "'re", "# 1"]] * 6
        assert examples.positions.tolist() == list(range(18))
        assert examples.y.tolist() == ["NOUN", "AUX", "NOUN"] * 6
        assert examples.ids[2:4].tolist() == ["s0:3", "s1:1"]
        assert examples.groups.tolist() == [f"s{i // 3}" for i in range(18)]
        assert examples.Z is examples.texts is examples.images is examples.control is None
        assert examples.roles == {"label": "upos", "group": "sentence"}
        assert len(examples.notes) == 1 and "too few documents" in examples.notes[0]


def documents():
    """Ten documents of two sentences."""
    return "".join(
        (f"# newdoc id = d{i // 2}\n" if i % 2 == 0 else "") + SENTENCE.format(i, "VBP")
        for i in range(20)
    )


def test_marked_documents_are_the_default_groups(read):
    examples = read(text := documents(), "a.conllu")
    assert examples.groups.tolist() == [f"d{i // 6}" for i in range(60)]
    assert examples.roles["group"] == "document" and "10 documents" in examples.notes[0]
    chosen = read(text, "a.conllu", group="sentence")
    assert (len(set(chosen.groups)), chosen.notes) == (20, ())
    unmarked = read(text.replace("newdoc", "other"), "a.conllu")
    assert (len(set(unmarked.groups)), unmarked.notes) == (20, ())
    assert len(set(read(text.partition("\n")[2], "a.conllu").groups)) == 10


def test_a_class_of_one_document_is_left_out_unless_it_is_common(read):
    def with_a_class_of(count):
        extra = "".join(SENTENCE.format(f"x{i}", "ODD") for i in range(count))
        usual = "".join(SENTENCE.format(f"y{i}", "VBP") for i in range(20))
        return read(documents() + extra + usual, "a.conllu", label="xpos")

    rare, common = with_a_class_of(5), with_a_class_of(20)
    assert rare.roles["group"] == "document" and "ODD" not in rare.y
    assert "fewer than 3 documents are left out: 5 of 135" in rare.notes[1]
    assert common.roles["group"] == "sentence" and "ODD" in common.y


def test_a_feature_leaves_words_out_but_not_out_of_their_sentences(read):
    examples = read(TEXT, "a.conllu", label="number", control="form", group="document")
    assert np.concatenate(examples.sentences)[examples.positions].tolist() == ["Dogs", "# 1"] * 6
    assert examples.y.tolist() == ["Plur", "Sing"] * 6
    assert examples.control.tolist() == ["dogs", "# 1"] * 6
    assert examples.groups.tolist() == ["d0"] * 6 + ["d3"] * 6
    assert examples.notes == ("Words without 'Number' are left out: 6 of 18.",)
    assert read(TEXT, "a.conllu", control="lemma").control[:3].tolist() == ["dog", "be", "#"]
    assert set(read(TEXT, "a.conllu", label="Person", purpose="score").y) == {"1,2"}


def test_rare_classes(read):
    examples = read(TEXT, "a.conllu", label="xpos", group="sentence")
    assert examples.positions.tolist() == [0, *range(2, 18)]
    assert examples.notes == (
        "Words whose class has fewer than 5 words are left out: 1 of 18, in 'RARE'.",
    )
    options = {"label": "xpos", "purpose": "score"}
    assert len(read(TEXT, "a.conllu", **options).y) == 18
    known = read(TEXT, "a.conllu", classes=set(examples.y), **options)
    assert known.positions.tolist() == examples.positions.tolist()


def test_every_word_is_predicted(read):
    examples = read("1\tHi" + "\t_" * 8 + "\n", "a.conllu", label="Number", purpose="predict")
    assert (examples.sentences, examples.positions.tolist()) == ([["Hi"]], [0])
    assert (examples.ids.tolist(), examples.y.size) == (["a.conllu-1:1"], 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dog\tNOUN", "dog NOUN", "line 4: a word needs 10 fields"),
        ("\tdog\t", "\t\t", "line 4: the field lemma is empty"),
        ("1\tDogs\t", "one\tDogs\t", "line 4: this is not CoNLL-U"),
        ("1\tDogs\t", "_\tDogs\t", "line 4: the word has no number"),
        ("3\tcop", "x\tcop", "line 5: this is not CoNLL-U"),
        ("3\tcop", "4\tcop", "line 5: the head is word 4"),
        ("\n\n", "\n", "line 10: word 4 should follow, not word 1"),
        (TEXT, "# Only a comment\n", "there are no words"),
    ],
    ids=lambda each: each[:12],
)
def test_a_malformed_file(refusal, old, new, message):
    assert message in refusal(TEXT.replace(old, new, 1), "a.conllu")


def test_bad_options(refusal):
    for options, message in [
        ({"label": "pos"}, "no label called 'pos'; did you mean"),
        ({"control": "deprel"}, "it has 'form', 'lemma'"),
        ({"text": "form"}, "--text needs a table"),
        ({"continuous": True}, "labels are classes"),
    ]:
        assert message in refusal(TEXT, "a.conllu", **options)


def test_only_the_audit_limits_the_words(refusal, monkeypatch):
    monkeypatch.setattr(checked, "MAX_EXAMPLES", 17)
    assert "18 examples are over the limit" in refusal(TEXT, "a.conllu")
    sentences = read_treebank("a.conllu")
    assert [len(each.words) for each in sentences] == [3] * 6
    assert [word["head"] for word in sentences[0].words] == [3, 3, 0]


def sentence(*rows, text=None):
    """Each row is a number, a form, a tag, and perhaps the mark that no space follows."""
    lines = [] if text is None else [f"# text = {text}"]
    for number, form, tag, *joined in map(str.split, rows):
        misc = "SpaceAfter=No" if joined else "_"
        lines.append("\t".join([number, form, "_", tag, *"_____", misc]))
    return "\n".join(lines) + "\n\n"


def as_read(tmp_path, content):
    (file := tmp_path / "a.conllu").write_text(content, encoding="utf-8")
    notes = []
    return [each.forms for each in read_treebank(file, notes)], notes


CANT = "1 I PRON", "2-3 can't _", "2 ca AUX", "3 n't PART", "4 go VERB +", "5 . PUNCT"


@pytest.mark.parametrize(
    ("content", "text", "covered"),
    [
        (sentence(*CANT, text="I can't go."), "I can't go.", "I ca n't go ."),
        (sentence(*CANT), "I can't go.", "I ca n't go ."),
        (sentence(*CANT, text="Ich kann nicht."), "I can't go.", "I ca n't go ."),
        (
            sentence("1 我 PRON", "2 喜欢 VERB", "3 你 PRON", text="我喜欢你"),
            "我喜欢你",
            "我 喜欢 你",
        ),
        (sentence("1-2 zum _", "1 zu ADP", "2 dem DET", "3 See NOUN"), "zum See", "zum zum See"),
        (sentence("1 a X", "2 a X", text="a\xa0 a"), "a\xa0 a", "a a"),
    ],
)
def test_a_sentence_has_its_real_text(tmp_path, content, text, covered):
    (forms,), notes = as_read(tmp_path, content)
    assert (forms.text, notes) == (text, [])
    assert [text[start:end] for start, end in forms.spans] == covered.split()


@pytest.mark.parametrize("form", ["\xad", "\u200b", "\ufe0f", "\uf0b7", "\ufffd"])
def test_a_word_without_a_visible_character_is_left_out(tmp_path, form):
    (forms,), notes = as_read(tmp_path, sentence("1 a DET", f"2 {form} PUNCT", "3 film NOUN"))
    assert (forms, forms.spans) == (["a", "film"], [(0, 1), (4, 8)])
    assert notes == [
        "Words whose form has no visible character are left out: 1, the first on line 2."
    ]


def test_withheld_words_are_left_out_and_real_underscores_stay(tmp_path):
    withheld = sentence("1 ___ DET", "2 _ NOUN", "3 _ PUNCT") + sentence("1 _ INTJ")
    real = sentence("1 a DET", "2 _ SYM", "3 _ PROPN") + sentence("1 ____ PUNCT")
    assert as_read(tmp_path, real + withheld) == (
        [["a", "_"], ["____"]],
        ["Words whose form is withheld as _ are left out: 5, the first on line 3."],
    )
    with pytest.raises(checked.InputError, match="the words are missing"):
        as_read(tmp_path, withheld)
