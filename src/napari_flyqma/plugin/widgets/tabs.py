"""The dock's tabs."""

from typing import Literal, NamedTuple


class Tab(NamedTuple):
    """A panel's title. Its class is `<title>Panel` in the module of that name, imported when first shown."""

    title: str
    tip: str
    #: What must be there for the panel to show; else the dock says what to do first.
    needs: Literal["nothing", "image", "study"] = "study"


#: The steps in order, and below them the rest.
TABS = (
    (
        Tab("Channels", "Say what each channel shows.", "image"),
        Tab("Segment", "Find the nuclei, and mend their outlines.", "image"),
        Tab("Correct", "Take the marker's bleedthrough out of the reporter.", "image"),
        Tab("Annotate", "Give each nucleus its genotype.", "image"),
        Tab("Region", "Choose which cells are compared, and draw the furrow."),
        Tab("Compare", "The reporter in each genotype.", "image"),
    ),
    (
        Tab("Curate", "Check and correct the genotypes."),
        Tab("Clones", "The clones' sizes, shapes and coverage."),
        Tab("Track", "Follow a movie's cells into lineages.", "nothing"),
        Tab("Discs", "The study's discs and their conditions."),
        Tab("Export", "The report, tables and pictures."),
        Tab("Simulate", "Make a disc whose truth is known.", "nothing"),
        Tab("Benchmark", "Score the annotation methods on simulated clones.", "nothing"),
    ),
)
