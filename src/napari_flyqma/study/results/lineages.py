"""All results of a study of movies at one moment."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from napari_flyqma import lineage
from napari_flyqma.model.blas import reproducibly
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import within
from napari_flyqma.study.discs.context import Context
from napari_flyqma.study.discs.disc import Disc
from napari_flyqma.study.once import once
from napari_flyqma.study.results.analysis import Analysis
from napari_flyqma.study.results.summaries import stack_tables
from napari_flyqma.study.results.tracks import Movie

# Of a movie's time, where it has nuclei to find.
_SEGMENTING_SHARE = 0.6


class Lineages:
    """Each result is computed when first asked for. A movie that fails is left out, and is in `failures`."""

    def __init__(self, context: Context, discs: Sequence[Disc]) -> None:
        self._context = context
        self._discs = discs

    @property
    def movies(self) -> list[Movie]:
        movies, failures = self._tracked
        if not movies:
            raise InputError(next(iter(failures.values()), "The study has no movie that is not excluded."))
        return movies

    @property
    def failures(self) -> dict[str, str]:
        return self._tracked[1]

    @once
    def detections(self) -> pd.DataFrame:
        """`detections.csv`: each file's rows in its own order. `disc` tells several movies apart."""
        movies = self.movies
        if len(movies) == 1:
            return movies[0].detections
        table = stack_tables([movie.detections.assign(disc=movie.disc.name) for movie in movies])
        files = pd.factorize(np.array([movie.record.file or movie.disc.id for movie in movies]))[0]
        rows = [movie.file_rows for movie in movies]
        order = np.lexsort((np.concatenate(rows), np.repeat(files, list(map(len, rows)))))
        return table.iloc[order].reset_index(drop=True)

    @once
    def tracks(self) -> pd.DataFrame:
        tracks = self._stack(lambda movie: movie.tracks)
        return tracks.fillna({"genotype": -1}).astype({"genotype": int}) if "genotype" in tracks else tracks

    @once
    def trend(self) -> lineage.CycleTrend:
        return reproducibly(lambda: lineage.cycle_trend(self.tracks))

    @once
    def kinship(self) -> pd.DataFrame:
        return lineage.kinship_correlations(self.tracks)

    @once
    def rates(self) -> pd.DataFrame:
        return reproducibly(lambda: lineage.compare_rates(self.tracks))

    @once
    def growth(self) -> pd.DataFrame:
        return self._stack(lambda movie: lineage.clone_growth(movie.detections))

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table by name."""
        return {name: getattr(self, name) for name in ("rates", "kinship", "growth", "tracks", "detections")}

    @property
    def notes(self) -> list[str]:
        """What a reader of the numbers should know."""
        several = len(self.movies) > 1
        notes = [f"{movie.disc.name}: " * several + note for movie in self.movies for note in movie.notes]
        if implausible := int(self.tracks["implausible"].sum()):
            notes.append(
                "Cells left out of the statistics, since they divide implausibly soon or into more than two: "
                f"{implausible:,}."
            )
        if (self.rates["unit"] == "lineage").any():
            these = "these movies" if several else "this movie"
            notes.append(
                f"With fewer than three movies the replicate is the lineage, so p speaks for {these} alone."
            )
        return notes

    def _stack(self, table: Callable[[Movie], pd.DataFrame]) -> pd.DataFrame:
        return stack_tables([table(movie).assign(disc=movie.disc.name) for movie in self.movies])

    @once
    def _tracked(self) -> tuple[list[Movie], dict[str, str]]:
        context, discs = self._context, self._discs
        movies, failures = [], {}
        span = [0.0, 1.0]
        own = replace(
            context, progress=lambda task, fraction: within(context.progress, *span)(task, fraction)
        )
        for index, disc in enumerate(discs):
            movie = Movie(type(disc)(own, disc.id))
            start, stop = index / len(discs), (index + 1) / len(discs)
            middle = start + (stop - start) * _SEGMENTING_SHARE * (not disc.is_analysed)
            try:
                with disc.named_errors():
                    span[:] = start, middle
                    _ = movie.disc.measured
                    span[:] = middle, stop
                    _ = movie.linked
                    span[:] = stop, stop
                    _ = movie.tracks
            except InputError as error:
                failures[disc.name] = str(error)
            else:
                movies.append(movie)
        return movies, failures


_KEPT: WeakKeyDictionary[Analysis, Lineages] = WeakKeyDictionary()


def lineages_of(analysis: Analysis) -> Lineages:
    """Return a snapshot's results with its discs taken as movies. They last as long as it does."""
    return _KEPT.setdefault(analysis, Lineages(analysis.context, analysis.wanted))
