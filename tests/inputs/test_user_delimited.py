import csv
import hashlib
import io

import numpy as np
import pytest

from probebook.inputs import encoding, limits

Z = [[[i * 0.25 - 1.5, i % 3]] for i in range(12)]
Y = ["cat", "café"] * 6
CLEAN = "width,valid,label\n" + "".join(
    f"{z[0]},{z[1]},{y}\n" for (z,), y in zip(Z, Y, strict=True)
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def prefixed(header):
    head, *lines = CLEAN.splitlines()
    return "\n".join([header + head, *(f'"{i * 7 % 13}",{line}' for i, line in enumerate(lines))])


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "padded": CLEAN.replace(",", ", "),
    "padded and quoted": '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Results, second try\n\n" + CLEAN,
    "title with separators": "Results;;\nExported;today;\n;;\n" + SEMICOLONS,
    "two header rows": "size,size,outcome\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n \n,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "separator after rows only": CLEAN.replace("t\n", "t,\n").replace("é\n", "é,\n"),
    "separator after some rows": CLEAN.replace("t\n", 't,"", \n'),
    "names": CLEAN.replace("width,valid,label", " width ,valid, LABEL "),
    "minus sign": CLEAN.replace("-", "−"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "pandas index": prefixed(","),
    "pandas index read back": prefixed("Unnamed: 0,"),
    "R row names": prefixed('"",'),
    "R short header": prefixed(""),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
}


@pytest.mark.parametrize("variant", SAVED)
def test_files_as_people_save_them(read, variant):
    examples = read(SAVED[variant])
    assert (examples.Z.tolist(), examples.y.tolist()) == (Z, Y)
    assert examples.feature_names == ("width", "valid")


def test_a_clean_file_has_a_digest_and_no_notes(read):
    examples = read(CLEAN, "DATA.CSV")
    assert examples.digest == hashlib.sha256(CLEAN.encode()).hexdigest()
    assert examples.ids.tolist() == list(range(12))
    assert (examples.notes, examples.groups, examples.split, examples.texts) == ((), *[None] * 3)


def test_how_a_file_was_read_is_noted(read):
    assert read(
        ("Résumé des données à étudier très tôt\n" + SEMICOLONS).encode("cp1252")
    ).notes == (
        "The file is not UTF-8, and is read as Windows-1252 (Western European). "
        "If that is wrong, save it as UTF-8.",
        "The header is row 2; the rows above it are left out.",
        "The commas in numbers are read as decimal commas.",
    )


def test_numbers_are_exact(read):
    values = np.random.default_rng(0).normal(size=(12, 3)) * [1e-9, 1, 1e9]
    table = [[0, 1, 2, "y"]] + [[*row, i % 2] for i, row in enumerate(values.tolist())]
    np.testing.assert_array_equal(read(table).Z[:, 0], values)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_texts_stay_as_written(read, end):
    texts = ["NA", "null", "None", "nan", 'a, "b"; c', "two\n\nlines", "007", " x", "class"]
    texts += ["=1+1", "long " * 40_000, "5 €"]
    quoted = ['"' + text.replace('"', '""') + '"' for text in texts]
    content = ",text,label\n" + "".join(f"{i},{text},{i % 2}\n" for i, text in enumerate(quoted))
    limit = csv.field_size_limit()
    examples = read(content.replace("\n", end), text="Text")
    assert (examples.texts, examples.Z, examples.y.tolist()) == (texts, None, [0, 1] * 6)
    assert csv.field_size_limit() == limit


def test_tsv_without_quoting(read):
    texts = ['"Well", she said', '"never closed', *"abcdefgh"]
    table = [["text", "label"]] + [[text, i % 2] for i, text in enumerate(texts)]
    assert read(table, "data.tsv", sep="\t", text="text").texts == texts


def with_stray_quotes(opens, closes):
    texts = [f"review {i}" for i in range(30)]
    texts[opens] = '"an opening quote'
    texts[closes] = 'a closing one"'
    return texts


@pytest.mark.parametrize("order", [1, -1], ids=["label last", "label first"])
@pytest.mark.parametrize(("opens", "closes"), [(3, 4), (3, 12), (5, 25), (15, 29)])
def test_stray_quotes_lose_no_rows(read, refusal, order, opens, closes):
    texts, labels = with_stray_quotes(opens, closes), [i // 10 for i in range(30)]
    table = [row[::order] for row in [("text", "label"), *zip(texts, labels, strict=True)]]
    examples = read(table, "data.tsv", sep="\t", text="text")
    assert (examples.texts, examples.y.tolist()) == (texts, labels)
    assert examples.notes == ("The file does not quote its cells, so quotes are part of them.",)
    for sep in (",", ", ", ";", "|"):
        assert f"row {opens + 2}: a quote opens here" in refusal(table, sep=sep, text="text")


@pytest.mark.parametrize("sep", [",", "\t"])
def test_stray_quotes_are_found_among_texts_of_several_lines(refusal, sep):
    texts = ['"two\nlines"', *with_stray_quotes(3, 12)]
    table = [["text", "label"]] + [[text, i % 2] for i, text in enumerate(texts)]
    assert "row 6: a quote opens here" in refusal(table, sep=sep, text="text")


def test_a_quote_on_a_row_of_its_own_is_a_word(read):
    words = ["He", "said", '"', "no", '"', "twice"] * 5
    table = [["word", "label"]] + [[word, int(word == '"')] for word in words]
    assert read(table, "data.tsv", sep="\t", text="word").texts == words


@pytest.mark.parametrize("sep", [",", "\t"])
@pytest.mark.parametrize("order", [1, -1], ids=["label last", "label first"])
@pytest.mark.parametrize(
    "texts",
    [
        ["Well, no\nI said"],
        ["def f():\n\treturn"],
        ["Ballot\nAnn,yes\nBob,no\nThat is all"],
        ["Ann,yes\nThat is all", "two\nlines"],
    ],
)
def test_texts_whose_lines_resemble_rows(read, sep, order, texts):
    texts = [*texts, *"abcdefghij"]
    table = [["text", "label"]] + [[f'"{t}"', ["yes", "no"][i % 2]] for i, t in enumerate(texts)]
    examples = read([row[::order] for row in table], sep=sep, text="text")
    assert (examples.texts, examples.notes) == (texts, ())


@pytest.mark.parametrize("sep", [",", "\t"])
@pytest.mark.parametrize("awkward", ['He said "hi"', "one,\ttwo"])
def test_a_file_that_quotes_other_cells_keeps_a_text_that_looks_like_rows(read, sep, awkward):
    texts = [f"Acting{sep}1\nPlot{sep}0\nAll fine", awkward, *"abcdefghij"]
    table = [["text", "label"]] + [[text, i % 2] for i, text in enumerate(texts)]
    csv.writer(content := io.StringIO(), delimiter=sep).writerows(table)
    examples = read(content.getvalue(), text="text")
    assert examples.texts == texts and "Row 2 is read as one text" in examples.notes[0]


def test_a_short_row_does_not_switch_quoting_off(refusal):
    content = CLEAN.replace(",", "\t") + '"1\t2"\tcat\n'
    assert "row 14: the header names 3 columns, but this row has 2" in refusal(content)


def test_quotes_around_every_cell_mark_a_text_as_real(read):
    texts = ["Ann,1\nBob", *"abcdefghij"]
    table = [["text", "label"]] + [[f'"{text}"', f'"{i % 2}"'] for i, text in enumerate(texts)]
    assert read(table, text="text").texts == texts


@pytest.mark.parametrize("name", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["é", "café", "caf€", "€x", "aÉb c", "don’t"])
def test_one_odd_letter_in_a_short_file(read, name, word):
    texts = [*(f"t{i}" for i in range(11)), word]
    content = "text,label\n" + "".join(f"{text},{i % 2}\n" for i, text in enumerate(texts))
    assert read(content.encode(name), text="text").texts == texts


def test_words_that_look_like_numbers_stay_words(read):
    ids = ["NA", "007", "1e3", *"abcdefghijkl"]
    words = ["NA", "007", "1e3"] * 5
    table = [["id", "text", "label"], *zip(ids, words, ["007", "1e3", "x"] * 5, strict=True)]
    examples = read(table, text="text")
    assert (examples.ids.tolist(), examples.texts) == (ids, words)
    assert examples.y.tolist() == ["007", "1e3", "x"] * 5


def test_labels_y_and_n_are_not_taken_for_the_header(read, refusal):
    body = [[i / 4, "yn"[i % 2]] for i in range(12)]
    assert read([["x", "y"], *body]).y.tolist() == ["y", "n"] * 6
    assert "name one of 'x', 'answer' with --label" in refusal([["x", "answer"], *body])
    assert "row 1: this looks like data" in refusal(body)


@pytest.mark.parametrize("first", ["", "sep=,\n"])
def test_rows_are_numbered_as_in_a_spreadsheet(refusal, first):
    content = first + 'Title\n\ntext,label\n"two\nlines",a\n\n ,b\n'
    assert "column 'text', row 6: the text is empty" in refusal(content, text="text")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\ufeff\n,,\n", "the file is empty"),
        ("a,label\n", "there are no examples"),
        ("label\na\nb\n", "row 1: there is only one column"),
        (CLEAN.partition("\n")[2], "row 1: this looks like data; add a header row"),
        (CLEAN + "1.5,2", "row 14: the header names 3 columns, but this row has 2"),
        (CLEAN + "1,5,2,cat", "row 14: the header names 3 columns, but this row has 4"),
        (CLEAN.replace(".", ","), "row 2: the header names 3 columns, but this row has 4"),
        (CLEAN + '1.5,2,"ca', "row 14: a quote is not closed"),
        (CLEAN + CLEAN, "row 14: the header is repeated"),
        (CLEAN.replace("valid", "Width"), "two columns have the same name: 'width', 'Width'"),
        (CLEAN.replace("valid", ""), "row 1: column 2 has values but no name"),
        (CLEAN.encode()[:-2], "line 13: the text is cut short"),
        (CLEAN.encode("utf-16")[:-1], "line 13: the text is cut short"),
        ((CLEAN + "10,0,”café”").encode()[:-1], "line 14: the text is cut short"),
        ((CLEAN + "0,0,”café”").encode()[:-1], "line 14: the text is cut short"),
        (CLEAN.replace("é", "e").encode("utf-16-be")[:-1], "line 13: the text is cut short"),
        (b"PK\3\4 a workbook", "it is not a text file"),
        (
            SEMICOLONS.replace("-1,0", "1.234"),
            "column 'width', row 2: '-1,5' has a comma, but '1.234' (column 'width', row 4)",
        ),
        (SEMICOLONS.replace("-1,0", "1.234,5"), "row 4: '1.234,5' is not a plain number"),
        ("x;label\n" + "1,234;a\n987;b\n" * 5, "column 'x', row 2: '1,234' is ambiguous"),
        ("x;label\n" + "987;a\n1.234;b\n" * 5, "column 'x', row 3: '1.234' is ambiguous"),
        ("x,label\n" + '"1,234",a\n"2,345",b\n' * 5, "'1,234' is ambiguous"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_refusals(refusal, content, message):
    assert message in refusal(content)


def test_one_plain_decimal_settles_the_mark(read):
    examples = read("x;label\n" + "1,234;a\n987;b\n0,125;b\n" * 5)
    assert examples.Z[:3].ravel().tolist() == [1.234, 987, 0.125]


def test_limits(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURES", 1)
    assert "2 features are over the limit of 1" in refusal(CLEAN)
    monkeypatch.setattr(limits, "MAX_EXAMPLES", 11)
    assert "more examples than the limit of 11" in refusal(CLEAN + "ragged")
    monkeypatch.setattr(encoding, "MAX_TEXT_BYTES", 100)
    assert "bytes are over the limit of 100" in refusal(CLEAN)
