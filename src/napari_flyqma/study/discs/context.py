"""What the discs of one analysis share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from napari_flyqma.annotation import AnnotationModel
from napari_flyqma.io.experiment import Image
from napari_flyqma.io.images import name_channels
from napari_flyqma.model.notes import Note
from napari_flyqma.model.progress import Progress
from napari_flyqma.model.roles import Roles
from napari_flyqma.study.discs.channels import shared_roles
from napari_flyqma.study.once import once
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.storage.cache import Cache
from napari_flyqma.study.storage.files import FileRecord, Files
from napari_flyqma.study.storage.records import MOVIES, DiscRecord, Order, Origin, RunNotes, RunRecord, parsed
from napari_flyqma.study.storage.store import State, Store


@dataclass(frozen=True)
class Context:
    """One state of a study, the means to compute from it, and where to report progress."""

    state: State
    store: Store
    read_blob: Callable[[str], bytes]
    cache: Cache
    files: Files
    progress: Progress
    workers: int
    #: Keep the interpreter's lock free for a user interface.
    interactive: bool
    #: When the study was opened, its tables were those of a version that gave other numbers.
    upgraded: bool

    @once
    def recipe(self) -> Recipe:
        text = self.state.section("recipe").get("recipe", "{}")
        if is_before_0_3(self.state):  # true was then the default, and not the user's choice
            text = text.replace('"exclude_borders":true', '"exclude_borders":"auto"')
        return parsed(Recipe, text)

    @property
    def last_run(self) -> RunRecord:
        return parsed(RunRecord, self.state.section("run").get("last", "{}"))

    @once
    def records(self) -> dict[str, DiscRecord]:
        """The discs by id, in the order of the inputs."""
        section = self.state.section("discs")
        ids = sorted(section, key=lambda key: tuple(map(int, key.split("-"))))
        order = parsed(Order, self.state.section("run").get("order", "{}")).ids
        return {key: parsed(DiscRecord, section[key]) for key in (*order, *ids) if key in section}

    @once
    def origins(self) -> dict[str, Origin]:
        return {key: parsed(Origin, text) for key, text in self.state.section("origins").items()}

    @once
    def images(self) -> dict[str, Image]:
        """The experiment as it stands, by the discs' ids. A table's file is the one that it came from."""

        def place(file: FileRecord | None) -> Path | None:
            return self.files.place(file) if file else None

        images = {}
        for key, record in self.records.items():
            origin = self.origins.get(key) or Origin(given=record.name, name=record.name)
            count = len(record.files) // record.planes
            names = record.channels if count == len(record.channels) else name_channels((), count)
            images[key] = Image(
                tuple(map(self.files.place, record.files)) or (place(origin.path) or Path(key),),
                record.planes,
                tuple(names) if count > 1 else (),
                record.series,
                record.name,
                record.part_of,
                record.condition,
                place(record.mask),
                place(origin.regions),
                place(origin.furrow),
                record.control,
                place(origin.path),
            )
        return images

    @property
    def input_notes(self) -> list[Note]:
        """How the last inputs were read."""
        return [Note(*note) for note in parsed(RunNotes, self.state.section("run").get("notes", "{}")).notes]

    @once
    def roles(self) -> Roles:
        return shared_roles(self.recipe.roles, (record.channels for record in self.records.values()))

    @property
    def workers_a_disc(self) -> int:
        """The threads that one disc may use in a step that all discs take side by side."""
        return max(1, self.workers // len(self.records))

    @property
    def has_movies(self) -> bool:
        """Whether the study's discs are movies, and so its tables those of lineages."""
        return any(key in self.records for key in self.state.section(MOVIES))

    @property
    def annotation_model(self) -> AnnotationModel | None:
        """The fitted model that the user applies to every disc."""
        text = self.state.section("recipe").get("model")
        return parsed(AnnotationModel, text) if text else None


def is_before_0_3(state: State) -> bool:
    """Tell whether a study's recipe, which lists every setting of its version, lacks those of version 0.3."""
    text = state.section("recipe").get("recipe")
    return text is not None and '"check_channels":' not in text
