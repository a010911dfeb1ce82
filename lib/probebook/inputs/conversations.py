"""A column with a conversation in each cell: a list of messages, or the text that prints one."""

import ast
import difflib
import json
import re
import warnings
from contextlib import suppress
from typing import Any

import pyarrow as pa

from probebook.inputs.labels import folded, tidy_text
from probebook.inputs.numerals import is_text
from probebook.inputs.places import Place, listed, shown
from probebook.inputs.table import Table

Conversation = list[dict[str, str]]
_KEYS = ("role", "content")
_MAIN_ROLES = ("system", "user", "assistant")
_USUAL_ROLES = (*_MAIN_ROLES, "developer", "tool")
_FORM = 'a list of messages, such as [{"role": "user", "content": "..."}]'
_PRINTED = re.compile(r"""\s*\[\s*\{(?s:.*?)["'](role|content)["']\s*:""")


def holds_conversations(table: Table, name: str) -> bool:
    """Whether a column holds lists, or most of its cells print a list of messages."""
    cells = table.columns[name]
    if not is_text(cells):
        return pa.types.is_nested(cells.type)
    filled = [cell for cell in cells.to_pylist() if cell and cell.strip()]
    printed = sum(_PRINTED.match(cell) is not None for cell in filled)
    return name in table.with_lists or printed > len(filled) / 2


def read_conversations(table: Table, name: str, notes: list[str]) -> list[Conversation]:
    """Each cell as its messages, which keep their role and their content."""
    place, found, others = table.at(name), [], set[str]()
    for at, cell in enumerate(table.dense(name).to_pylist()):
        messages = _parsed(cell) if isinstance(cell, str) else cell
        if not messages:
            raise place.error("the conversation is empty; correct or remove the example.", at)
        if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
            raise place.error(f"{shown(cell)} is not a conversation, which is {_FORM}.", at)
        found.append([_message(each, n, place, at) for n, each in enumerate(messages, 1)])
        if not any(message["content"].strip() for message in found[-1]):
            raise place.error("every message is empty; correct or remove the example.", at)
        others.update(str(key) for each in messages for key in each if each[key] is not None)
    _check_roles(found, place, notes)
    if others := others.difference(_KEYS):
        notes.append(f"A message is its role and content. Left out: {listed(sorted(others))}.")
    return found


def _parsed(cell: str) -> Any:
    """What a cell prints as JSON, or as Python and NumPy do; else the cell itself."""
    if not cell.lstrip().startswith("["):
        return cell.strip()
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("error")  # Python prints no unknown escape, so one is a SyntaxError.
        # NumPy puts a line end between messages, and no comma.
        return ast.literal_eval(cell.strip().replace("}\n {", "}, {"))
    return cell


def _message(message: dict[Any, Any], number: int, place: Place, at: int) -> dict[str, str]:
    for key in _KEYS:
        if message.get(key) is None:
            has = listed(key for key in message if message[key] is not None) or "nothing"
            raise place.error(f"message {number} has no {key!r}; it has {has}.", at)
    role, content = message["role"], message["content"]
    if isinstance(content, list) and all(map(_is_text_part, content)):
        content = "".join(part["text"] for part in content)
    if not isinstance(role, str) or not role.strip():
        raise place.error(f"the role of message {number} is {shown(role)}, not a name.", at)
    if not isinstance(content, str):
        raise place.error(f"the content of message {number} is {shown(content)}, not a text.", at)
    if re.search("[\ud800-\udfff]", role + content):
        raise place.error(f"in message {number}, a \\u escape is only half of a character.", at)
    return {"role": tidy_text(role.strip()), "content": tidy_text(content)}


def _check_roles(conversations: list[Conversation], place: Place, notes: list[str]) -> None:
    """A misspelt role gets another header or none from the template, and is missed in pooling."""
    spellings: dict[str, tuple[str, int]] = {}
    first: dict[str, int] = {}
    for at, messages in enumerate(conversations):
        for message in messages:
            first.setdefault(message["role"], at)
    for role, at in first.items():
        if meant := _slip_for(role):
            raise place.error(f"the role {shown(role)} looks like {meant!r}; correct it.", at)
        other, there = spellings.setdefault(_bare(role), (role, at))
        if other != role:
            raise place.error(
                f"the role {shown(role)} differs from {shown(other)} ({place.entry(there)}) only "
                "in case, spacing or punctuation; write them alike.",
                at,
            )
    if unusual := [role for role in first if role not in _USUAL_ROLES]:
        notes.append(
            f"Unusual roles go to the chat template as they are written: {listed(unusual)}; "
            f"the first is in {place.entry(first[unusual[0]])}."
        )


def _slip_for(role: str) -> str | None:
    """The usual role that is meant by ``user.`` or ``asistant``. ``user2`` is one of its own."""
    if (bare := _bare(role)) in _USUAL_ROLES:
        return None if role.lower() == bare else bare
    close = difflib.get_close_matches(bare, _MAIN_ROLES, cutoff=0.8)
    return next((usual for usual in close if usual not in bare), None)


def _bare(role: str) -> str:
    """Its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", folded(role)) or role


def _is_text_part(part: object) -> bool:
    """Chat APIs may write a content as a list of {"type": "text", "text": "..."}."""
    if not isinstance(part, dict):
        return False
    return part.get("type") == "text" and isinstance(part.get("text"), str)
