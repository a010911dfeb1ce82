"""Find the chapters. Each package of ``chapters`` declares its own in a module ``chapter``."""

import importlib
import importlib.util
import pkgutil
from collections.abc import Iterable

from probebook.settings import Settings, SettingsError, suggestion
from probebook_book import chapters as package
from probebook_book.runner.chapter import Chapter


def chapters() -> dict[str, Chapter]:
    """Every declared chapter, by name."""
    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    names = (f"{each.name}.chapter" for each in found)
    modules = (importlib.import_module(name) for name in names if importlib.util.find_spec(name))
    declared = (each for module in modules for each in vars(module).values())
    return {each.name: each for each in declared if isinstance(each, Chapter)}


def settings_of(page: str) -> type[Settings]:
    """The parameters that a notebook takes."""
    return chapters().get(page, Chapter(page)).settings


def named_runs(names: Iterable[str]) -> dict[str, Chapter]:
    """The runs that ``names`` mean, each with its chapter; all if there is no name.

    A name also stands for the runs in the folder of that name.
    """
    known = {name: chapter for chapter in chapters().values() for name in chapter.runs}
    found: dict[str, Chapter] = {}
    for name in names:
        if not (meant := {k: v for k, v in known.items() if f"{k}/".startswith(f"{name}/")}):
            raise SettingsError(f"Unknown run {name!r}. {suggestion(name, known)}")
        found |= meant
    return found or known
