"""A workbook's sheets for Prism: a column a group and a row a disc, since the disc is the replicate."""

import pandas as pd

from napari_flyqma.comparison.conditions import measure_discs
from napari_flyqma.io.export import as_columns
from napari_flyqma.study.results.analysis import Analysis

_TITLES = {"coverage": "coverage", "clone size": "size", "twin ratio": "twins", "fold change": "fold"}


def prism_sheets(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Return each reporter by genotype, paired by disc, and each measure of the clones by condition."""
    label, sheets = analysis.scheme.label, {}
    for reporter, rows in analysis.compared.levels.groupby("reporter", sort=False):
        levels = rows.pivot(index=["disc", "condition"], columns="genotype", values="level")
        sheets[f"Prism {reporter}"] = levels.rename(columns=label).reset_index(allow_duplicates=True)
    conditions = {disc: name or "no condition" for disc, name in analysis.conditions_by_disc.items()}
    for names, values in measure_discs(analysis.compared, analysis.clones, analysis.coverage):
        if names["measure"] in _TITLES and len(values):
            genotypes = " over ".join(label(names[key]) for key in ("genotype_b", "genotype") if key in names)
            title = " ".join(filter(None, ["Prism", _TITLES[names["measure"]], names["reporter"], genotypes]))
            table = pd.DataFrame({"condition": values.index.map(conditions), "value": values.to_numpy()})
            # A sheet's name cannot hold the slash of −/−, but can a division slash.
            sheets[title.replace("/", "∕")] = as_columns(table, "condition", "value")
    return sheets
