"""A movie's links in the form in which a viewer shows them and finds its way about them."""

from dataclasses import dataclass

import pandas as pd

from napari_flyqma import lineage
from napari_flyqma.lineage.tracks import read_genotypes
from napari_flyqma.model.arrays import Array, Integers
from napari_flyqma.study.discs.disc import Cell
from napari_flyqma.study.results.movies import Movie
from napari_flyqma.tracking.numbering import NONE, parent_rows

_MOST_TREES, _MOST_TRACKS = 6, 150


@dataclass(frozen=True, eq=False)
class Traced:
    """A row number is a row of the movie's detections.

    Attributes
    ----------
    points : DataFrame
        `t` (the frame), `z`, `y`, `x`, `label`, `time` (as in the tables), `track`, `lineage` and `genotype`.
    parent, doubtful : int arrays
        Each row's parent, and the rows whose links are in doubt, the most doubtful first.
    """

    movie: Movie
    points: pd.DataFrame
    tracks: pd.DataFrame
    parent: Integers
    doubtful: Integers

    def cell(self, row: int) -> Cell:
        return int(self.points["t"].iloc[row]), int(self.points["label"].iloc[row])

    def rows(self, cells: frozenset[Cell]) -> list[int]:
        """Return the rows of those nuclei that are there, in order of time."""
        return [row for row in self.movie.rows(sorted(cells)).tolist() if row != NONE]

    def trees(self, rows: list[int]) -> pd.DataFrame:
        """Return the tracks of some detections' lineages, or else of the largest."""
        chosen = self.tracks[self.tracks["lineage"].isin(self.points["lineage"].iloc[rows[:_MOST_TREES]])]
        return chosen if len(chosen) else lineage.largest_lineages(self.tracks, _MOST_TREES, _MOST_TRACKS)

    def tree_points(self, trees: pd.DataFrame) -> pd.DataFrame:
        """Return where each detection of some trees is drawn, as `place` and `time`, by its row."""
        places = pd.Series(lineage.tree_places(trees), trees["track"].to_numpy())
        return pd.DataFrame({"place": self.points["track"].map(places), "time": self.points["time"]}).dropna()

    def describe(self, row: int) -> str:
        """Say what a detection's past is, and how sure that is."""
        linked, parent = self.movie.linked, self.parent[row]
        if linked["rejected"].iloc[row]:
            past = "is taken for a false detection"
        elif parent == NONE:
            past = "starts a track"
        else:
            verb = "was born from" if (self.parent == parent).sum() > 1 else "continues"
            past = f"{verb} {linked['id'].iloc[parent]} of frame {self.cell(parent)[0]}"
        sure = (
            "as edited" if linked["edited"].iloc[row] else f"{linked['link_confidence'].iloc[row]:.0%} sure"
        )
        return f"Detection {linked['id'].iloc[row]} of frame {self.cell(row)[0]} {past} ({sure})."


def trace(movie: Movie, genotype: Array | None = None) -> Traced:
    """Gather a movie's links. Given each row's `genotype`, this is quick, since none is inferred."""
    linked = movie.detections if genotype is None else movie.linked.assign(genotype=genotype)
    points = movie.cells[["t", "z", "y", "x", "label"]].reset_index(drop=True)
    points = points.assign(
        time=linked["t"], track=linked["track"], lineage=linked["lineage"], genotype=read_genotypes(linked)
    )
    return Traced(
        movie, points, lineage.list_tracks(linked), parent_rows(linked), lineage.doubtful_rows(linked)
    )
