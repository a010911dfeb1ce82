"""Write the guide's page of parameters from the settings classes: ``make parameters``."""

import sys
from collections.abc import Iterable

from probebook.settings import Settings
from probebook_book.catalogue import chapters
from probebook_book.runner.settings import StudySettings

_OPENING = """\
<!-- Written by `make parameters` from the docstrings of the settings. Edit those. -->
# Parameters

Set a parameter with `-p NAME VALUE`, as [Running a chapter](running.md) shows. The defaults are the
`published` profile, and hold under `quick` too unless another value is given. `probebook audit`
takes its file and `--out`, and the audit's other parameters as options, with `-` for `_`. It has no
`profile`, and `probebook apply` and `probebook compare` stand in for `apply_to` and
`compare_with`."""
_SHARED = (
    "The heavy chapters are those with a section below; the others take only `out_dir`. Apart\n"
    "from `profile`, these parameters change a result by rounding at most. `audit` takes none of\n"
    "`recompute`, `redo` and `committed`. Of these, `scan` takes only `out_dir`, `device` and\n"
    "`scheduler`."
)


def parameters_page() -> str:
    """The whole page, as Markdown."""
    shared = StudySettings.model_fields
    blocks = [_OPENING, "## All heavy chapters", _SHARED, _table(StudySettings, shared)]
    heavy = {
        name: each.settings for name, each in chapters().items() if each.settings is not Settings
    }
    for chapter, settings in heavy.items():
        own = [
            name
            for name, field in settings.model_fields.items()
            if name not in shared or field.description != shared[name].description
        ]
        blocks += [f"## {chapter}", _table(settings, own)]
    return "\n\n".join(blocks) + "\n"


def _table(settings: type[Settings], names: Iterable[str]) -> str:
    """Two columns only, so that a phone can show them."""
    quick, lines = getattr(settings, "quick", {}), ["| Name | Meaning |", "|---|---|"]
    for name in names:
        field = settings.model_fields[name]
        values = {"Default": _typed(field.default), "Quick": _typed(quick.get(name))}
        given = " ".join(f"*{title}:* {value}." for title, value in values.items() if value)
        meaning = " ".join(str(field.description).split())
        lines.append(f"| `{name}` | {meaning}{f'<br>{given}' if given else ''} |")
    return "\n".join(lines)


def _typed(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_typed, value))
    if isinstance(value, str | bool):
        return f"`{value}`"
    return "" if value is None else f"{value:g}"


if __name__ == "__main__":
    sys.stdout.write(parameters_page())
