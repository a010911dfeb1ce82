"""Which concepts are probed: the book's, or a reader's own files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from probebook.inputs.places import InputError, shown
from probebook.settings import SettingsError, suggestion
from probebook.storage.sealed import file_digest
from probebook_book.chapters.atlas.settings import AtlasSettings
from probebook_book.datasets.concepts import catalogue, concept_file

OWN_KIND = "your own"
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")


@dataclass(frozen=True)
class Concept:
    """A yes-or-no question about a text. Only a reader's own has its ``file``."""

    name: str
    family: str = field(compare=False)
    kind: str = field(compare=False)
    question: str = field(compare=False)
    sha256: str
    file: Path | None = None

    def path(self, download: bool = True) -> Path:
        """Its table of texts and labels."""
        return self.file or concept_file(self.name, download)


def chosen_concepts(settings: AtlasSettings) -> list[Concept]:
    """Those that the settings name, in the collection's order."""
    if settings.folder is None:
        known = {str(name): Concept(str(name), **row) for name, row in catalogue().iterrows()}
    else:
        known = _in_folder(settings.folder)
    wanted = {_meant(name, known) for name in settings.concepts or known}
    return [concept for name, concept in known.items() if name in wanted]


def _meant(name: str, known: Mapping[str, Concept]) -> str:
    numbered = [each for each in known if name.isdigit() and each.startswith(f"{name}_")]
    if name not in known and len(numbered) != 1:
        raise SettingsError(f"There is no concept {shown(name)}. {suggestion(name, known)}")
    return name if name in known else numbered[0]


def _in_folder(folder: Path) -> dict[str, Concept]:
    """A concept is named by its file's path within the folder, without the extension."""
    found: dict[str, Concept] = {}
    for file in sorted(folder.rglob("*")):
        inner = file.relative_to(folder)
        inner = inner.with_suffix("") if inner.suffix.lower() in (".gz", ".zst") else inner
        hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in inner.parts)
        if hidden or inner.suffix.lower() not in _TABLES or not file.is_file():
            continue
        if (name := inner.with_suffix("").as_posix()) in found:
            raise InputError(f"{found[name].file} and {file} would be the same concept. Keep one.")
        family = name.partition("/")[0]
        found[name] = Concept(name, family, OWN_KIND, name, file_digest(file), file)
    if not found:
        raise InputError(
            f"{folder} holds no table: no file ends in .csv, .tsv, .jsonl or .parquet."
        )
    return found
