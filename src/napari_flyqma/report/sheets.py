"""A workbook's sheets for Prism: a column a group and a row a disc, since the disc is the replicate."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from napari_flyqma.comparison.conditions import measure_discs
from napari_flyqma.io.export import as_columns
from napari_flyqma.report.figures import list_conditions
from napari_flyqma.study.results.mosaic import MosaicResults

_TITLES = {"coverage": "coverage", "clone size": "size", "twin ratio": "twins", "fold change": "fold"}
_LONGEST_TITLE = 31
_NO_CONDITION = "no condition"


def prism_sheets(results: MosaicResults) -> dict[str, pd.DataFrame]:
    """Return each reporter by genotype, paired by disc, and each measure of the clones by condition."""
    label, sheets = results.scheme.label, {}
    for reporter, rows in results.compared.levels.groupby("reporter", sort=False):
        levels = rows.pivot(index=["disc", "condition"], columns="genotype", values="level")
        sheets[f"Prism {reporter}"] = levels.rename(columns=label).reset_index(allow_duplicates=True)

    conditions = {disc: name or _NO_CONDITION for disc, name in results.conditions_by_disc.items()}
    # The same columns on every sheet, the control first, so that one Prism template fits them all.
    order = [name or _NO_CONDITION for name in list_conditions(results)]
    for names, values in measure_discs(results.compared, results.clones, results.coverage):
        if names["measure"] in _TITLES and len(values):
            table = pd.DataFrame({"condition": values.index.map(conditions), "value": values.to_numpy()})
            sheets[_title(names, results)] = as_columns(table, "condition", "value").reindex(columns=order)
    return sheets


def _title(names: Mapping[str, Any], results: MosaicResults) -> str:
    """Name a sheet. Where Excel would cut that short, genotypes go by number, and then the reporter too."""
    genotypes = [names[key] for key in ("genotype_b", "genotype") if key in names]
    named, numbered = (" over ".join(map(spell, genotypes)) for spell in (results.scheme.label, str))
    reporter, start = names["reporter"], f"Prism {_TITLES[names['measure']]}"
    titles = [" ".join(filter(None, [start, reporter, pair])) for pair in (named, numbered)]
    if reporter:
        titles.append(f"{start} #{results.roles.reporter.index(reporter) + 1} {numbered}")
    # A sheet's name cannot hold the slash of −/−, but can a division slash.
    return next(title for title in titles if len(title) <= _LONGEST_TITLE).replace("/", "∕")
