"""The sources' figures as text, since their last printed digit sets part of the tolerance."""

from pathlib import Path

import pandas as pd


def printed(data: Path, name: str) -> pd.DataFrame:
    """A table of ``published/``, with every cell as it is written."""
    return pd.read_csv(data / "published" / f"{name}.csv", dtype=str, keep_default_na=False)


def stated(data: Path, source: str) -> dict[str, str]:
    """The figures that a source gives in its prose only."""
    table = printed(data, "stated")
    return table[table["source"] == source].set_index("quantity")["printed"].to_dict()
