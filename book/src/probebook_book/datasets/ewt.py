"""The English Web Treebank (Silveira et al., 2014), release 2.16 of Universal Dependencies."""

from pathlib import Path

from probebook_book.datasets.fetch import exact_path

ADDRESS = (
    "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/"
    "4c89b5833a70aa5ed3a00bad2f23f57992cc7df8/"
)
SHA256 = {
    "train": "3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b",
    "dev": "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6",
    "test": "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd",
}


def ewt_file(part: str, download: bool = True) -> Path:
    """The CoNLL-U file of the part ``"train"``, ``"dev"`` or ``"test"``."""
    return exact_path("ud-ewt", f"{ADDRESS}en_ewt-ud-{part}.conllu", SHA256[part], download)
