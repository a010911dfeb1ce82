"""Columns of conversations, and of spans."""

import json

import numpy as np
import pandas as pd
import pytest

CHATS = [
    [{"role": "user", "content": f'Is "{i}", it\'s\nodd?}}\n {{'}]
    + [{"role": "assistant", "content": "Sí." if i % 2 else ""}] * (i > 0)
    for i in range(12)
]
Y = [0, 1] * 6
TEXTS = [f"The Eiffel Tower {i}" for i in range(12)]


def jsonl(**columns):
    rows = zip(*(columns | {"label": Y}).values(), strict=True)
    return "".join(json.dumps(dict(zip([*columns, "label"], r, strict=True))) + "\n" for r in rows)


def csv(**columns):
    return pd.DataFrame(columns | {"label": Y}).to_csv(index=False)


def changed(cells, cell):
    return [*cells[:3], cell, *cells[4:]]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.jsonl", lambda: jsonl(chat=CHATS)),
        ("a.json", lambda: json.dumps({"chat": CHATS, "label": Y})),
        ("a.parquet", lambda: pd.DataFrame({"chat": CHATS, "label": Y}).to_parquet()),
        ("a.csv", lambda: csv(chat=map(json.dumps, CHATS))),
        ("a.csv", lambda: csv(chat=CHATS)),
        ("a.csv", lambda: csv(chat=[str(np.array(chat)) for chat in CHATS])),
    ],
)
def test_conversations_in_each_format(read, name, write):
    examples = read(write(), name, text="chat")
    assert (examples.texts, examples.y.tolist(), examples.notes) == (CHATS, Y, ())


def test_parts_of_a_content_are_joined_and_other_keys_are_noted(read):
    parts = [{"type": "text", "text": "cafe\u0301\r\n"}, {"type": "text", "text": "now"}]
    cell = [{"role": "user", "content": parts, "name": "Ann"}]
    examples = read(jsonl(chat=changed(CHATS, cell)), "a.jsonl", text="chat")
    assert examples.texts == changed(CHATS, [{"role": "user", "content": "café\nnow"}])
    assert "Left out: 'name'" in examples.notes[0]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("Hello", "'Hello' is not a conversation"),
        (["Hello"], "is not a conversation"),
        ([{"role": "USER", "content": "Hi"}], "the role 'USER' differs from 'user' (line 1)"),
        ([], "the conversation is empty"),
        (None, "the conversation is empty"),
        ([{"from": "human", "value": "Hi"}], "message 1 has no 'role'; it has 'from', 'value'"),
        ([*CHATS[0], {"role": "assistant"}], "message 2 has no 'content'"),
        ([{"role": "user", "content": 5}], "the content of message 1 is 5"),
        ([{"role": "user", "content": [{"type": "image"}]}], "the content of message 1"),
        ([{"role": "user", "content": " "}], "every message is empty"),
    ],
)
def test_a_bad_conversation_is_named(refusal, cell, message):
    line = refusal(jsonl(chat=changed(CHATS, cell)), "a.jsonl", text="chat")
    assert "column 'chat', line 4: " in line and message in line


def with_role(role):
    return [{"role": role, "content": "Hi"}, {"role": "assistant", "content": "Yes."}]


@pytest.mark.parametrize(
    ("meant", "slips"),
    [
        ("user", ["user.", "User:", "<|user|>", "u ser", "user\u200b", "\uff55ser", "usr"]),
        ("assistant", ["asistant", "Assitant", "**assistant**"]),
        ("system", ["sytem"]),
        ("tool", ["tool."]),
    ],
)
def test_a_slip_in_a_role_is_refused_in_one_row_or_in_all(refusal, meant, slips):
    for role in slips:
        for number, chats in {
            4: changed(CHATS, with_role(role)),
            1: [with_role(role)] * 12,
        }.items():
            line = refusal(jsonl(chat=chats), "a.jsonl", text="chat")
            assert f"line {number}: the role {role!r} looks like {meant!r}" in line


@pytest.mark.parametrize("role", ["user2", "assistant_b", "ipython", "tools", "用户", "?"])
def test_a_role_of_the_users_own_is_kept_and_noted(read, role):
    chats = changed(CHATS, with_role(role))
    examples = read(jsonl(chat=chats), "a.jsonl", text="chat")
    assert examples.texts == chats and f"{role!r}; the first is in line 4" in examples.notes[0]


def test_a_role_of_the_users_own_has_one_spelling(refusal):
    chats = changed([with_role("tool_call")] * 12, with_role("Tool-call."))
    line = refusal(jsonl(chat=chats), "a.jsonl", text="chat")
    assert "line 4: the role 'Tool-call.' differs from 'tool_call' (line 1)" in line


def test_text_stays_text_unless_the_column_is_of_conversations(read, refusal):
    printed = list(map(json.dumps, CHATS))
    texts = changed(TEXTS, printed[3])
    assert read(csv(chat=texts), text="chat").texts == texts
    assert read(jsonl(chat=texts), "a.jsonl", text="chat").texts == texts
    assert "row 5" in refusal(csv(chat=changed(printed, printed[3][:-9])), text="chat")
    assert "line 1" in refusal(jsonl(chat=changed(TEXTS, CHATS[3])), "a.jsonl", text="chat")


def test_an_empty_conversation_gets_no_prediction(read):
    examples = read(jsonl(chat=changed(CHATS, [])), "a.jsonl", text="chat", purpose="predict")
    assert examples.texts == CHATS[:3] + CHATS[4:] and 3 not in examples.ids


@pytest.mark.parametrize(
    "cell", [[4, 10], [4.0, 10.0], (4, 10), "4,10", " 4 : 10", "[ 4 10]", {"start": 4, "end": 10}]
)
def test_spans(read, cell):
    files = {"a.jsonl": jsonl} | ({} if isinstance(cell, dict) else {"a.csv": csv})
    for name, write in files.items():
        examples = read(write(text=TEXTS, at=[cell] * 12), name, text="text", span="at")
        np.testing.assert_array_equal(examples.spans, np.array([[4, 10]] * 12), strict=True)
        assert examples.roles["span"] == "at" and examples.notes == ()


def test_a_span_keeps_its_characters_when_the_text_is_tidied(read, refusal):
    text, options = "cafe\u0301\r\nin Paris.", {"text": "text", "span": "at"}
    columns = {"text": changed(TEXTS, text), "at": changed(["4:10"] * 12, "10:15")}
    examples = read(jsonl(**columns), "a.jsonl", **options)
    assert examples.texts[3][slice(*examples.spans[3])] == text[10:15] == "Paris"
    assert "row 5: a cell has a Windows line end" in refusal(csv(**columns), **options)
    columns["text"][3] = "cafe\u0301 \nin Paris."
    windows = pd.DataFrame(columns | {"label": Y}).to_csv(index=False, lineterminator="\r\n")
    examples = read("sep=,\r\n" + windows, **options)
    assert examples.texts[3][slice(*examples.spans[3])] == "Paris"


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("", "the span is missing"),
        *[(cell, "is not a span") for cell in ("4", "4-10", "-3:10", "4.5,10", "1,2,3")],
        ("4:19", "the span ends at 19, but its text has 18 characters"),
        *[(cell, "holds no visible character") for cell in ("4:4", "10:4", "3:4")],
    ],
)
def test_a_bad_span_is_named(refusal, cell, message):
    line = refusal(csv(text=TEXTS, at=changed(["4:10"] * 12, cell)), text="text", span="at")
    assert "column 'at', row 5: " in line and message in line


def test_a_span_that_cuts_a_word_is_noted(read):
    content = csv(text=changed(TEXTS, " The Eiffel Tower"), at=["4:10"] * 12)
    (note,) = read(content, text="text", span="at").notes
    assert "inside a word" in note and "1; the first is ' Eiffe' in row 5" in note


def test_spans_need_plain_texts(refusal):
    content = jsonl(chat=CHATS, at=[[0, 1]] * 12)
    assert "needs plain texts" in refusal(content, "a.jsonl", text="chat", span="at")
    assert "needs --text" in refusal(content, "a.jsonl", span="at")
