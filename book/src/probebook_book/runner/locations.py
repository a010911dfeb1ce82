"""Where the book's own files are."""

from pathlib import Path

from probebook.storage.runs import RunError, check_destination

_PACKAGE = Path(__file__).resolve().parents[1]


def book_root() -> Path:
    """The folder with the chapters and the committed runs: the checkout, or a wheel's copy."""
    for folder in (_PACKAGE / "_book", _PACKAGE.parent.parent.parent):
        if (folder / "_toc.yml").is_file():
            return folder
    raise FileNotFoundError("The book's chapters and runs are missing. Install probebook again.")


def is_checkout(root: Path) -> bool:
    """Whether the book at ``root`` may be written to. An installed package's copy may not."""
    return root != _PACKAGE / "_book"


def pages() -> dict[str, Path]:
    """Every notebook, by its stem."""
    return {path.stem: path for path in sorted(book_root().glob("notebooks/*.ipynb"))}


def check_out_dir(folder: Path, chapter: str | None = None) -> None:
    """Fail now if a chapter's run could not be saved to ``folder``, or would lie in data/."""
    if folder.resolve().is_relative_to(book_root() / "data"):
        raise RunError(f"out_dir {folder} is inside data/, where only `make reproduce` writes.")
    check_destination(folder, chapter)
