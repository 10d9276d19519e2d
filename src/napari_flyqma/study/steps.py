"""What a step of `pipeline.py` is, and how its result is cached by what it was computed from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypeVar

from napari_flyqma.model.errors import InputError, enough_memory
from napari_flyqma.model.parallel import one_blas_thread
from napari_flyqma.model.progress import Progress
from napari_flyqma.study.storage.cache import CacheKey
from napari_flyqma.study.storage.store import digest

if TYPE_CHECKING:
    from napari_flyqma.study.discs.disc import Context, Disc
    from napari_flyqma.study.discs.image_disc import ImageDisc
    from napari_flyqma.study.discs.pixels import Reading, SegmentedImage

#: What one result of a step is for: an image's `pixels`; an `image`, a `movie` or a `replicate` (one animal's
#: images) in the results; the images that share an annotation `model`; the `batch` of all that could be read;
#: the `experiment`, which is those in the results with the controls; or the whole `study`.
Per: TypeAlias = Literal["pixels", "image", "movie", "replicate", "model", "batch", "experiment", "study"]
Pipeline: TypeAlias = "list[Step[Any, Any]]"
Subject = TypeVar("Subject", bound="Unit")
Value = TypeVar("Value")


class Unit:
    """What a step is computed for. It belongs to one state of a study, and never follows later edits."""

    def __init__(self, context: Context, unit_id: str, name: str | None = None) -> None:
        self.context = context
        self.id = unit_id
        self.keys: dict[Step[Any, Any], str] = {}
        self.values: dict[Step[Any, Any], Any] = {}
        self._name = name

    @property
    def source(self) -> object:
        """The file that it comes from, or else the study."""
        record = self.context.records.get(self.id)
        return record.files[0].absolute if record and record.files else self.context.store.path.parent

    def parts(self, per: Per) -> Sequence[Unit]:
        """Return the units of some kind that this one is made of, or is."""
        return [self]

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        """Put the disc's name in front of any error that lacks it."""
        try:
            yield
        except InputError as error:
            if self._name is None or self._name in str(error):
                raise
            raise InputError(f"{self._name}: {error}") from error


@dataclass(frozen=True, eq=False)
class Step(Generic[Subject, Value]):
    """One entry of a pipeline. Call it on a unit to get its result.

    Attributes
    ----------
    function : callable
        Takes the unit and a progress callback. It returns the result.
    per : str
        What one result is for; see `Per`.
    task : str
        What the progress bar says.
    reads : sequence of Step
        The earlier steps whose results it takes.
    uses : callable
        Returns the settings and edits that it takes, as values whose `repr` tells them apart.
    saved_as : type or None
        The result's type, if it is slow enough to be kept on disk too.
    in_worker : bool
        The function only gathers the arguments, and returns the call for any worker to make.
    cost : float
        Its usual time beside the other steps', for the progress bar.
    """

    function: Callable[..., Any]
    per: Per
    task: str
    reads: Sequence[Step[Any, Any]] = ()
    uses: Callable[[Any], object] = lambda _: None
    saved_as: type[Value] | None = None
    in_worker: bool = False
    cost: float = 1

    def __call__(self, unit: Subject, progress: Progress | None = None) -> Value:
        if not self.is_done(unit):
            with enough_memory(unit.source), unit.named_errors(), one_blas_thread():
                result = self.start(unit, progress or unit.context.progress)
                self.keep(unit, result() if self.in_worker else result)
        value: Value = unit.values.get(self)  # type: ignore[assignment]
        return value

    def key(self, unit: Subject) -> str:
        """Return a name that differs if the result does."""
        if self not in unit.keys:
            earlier = [step.key(part) for step in self.reads for part in unit.parts(step.per)]
            unit.keys[self] = digest(self.uses(unit), earlier)
        return unit.keys[self]

    def is_done(self, unit: Subject) -> bool:
        if self not in unit.values and (found := unit.context.cache.find(self._cache_key(unit))) is not None:
            unit.values[self] = found
        return self in unit.values

    def start(self, unit: Subject, progress: Progress) -> Any:
        """Return the result, or the call that gives it."""
        return self.function(unit, progress)

    def keep(self, unit: Subject, result: Any) -> None:
        unit.values[self] = result
        if result is not None:
            unit.context.cache.put(self._cache_key(unit), result)

    def _cache_key(self, unit: Subject) -> CacheKey[Value]:
        return CacheKey(f"{unit.id}/{self.function.__name__}", self.key(unit), self.saved_as)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"{self.function.__module__}:{self.function.__name__}",)


class PixelStep(Step["Disc", Value]):
    """A step whose function takes a `SegmentedImage`, so that the worker that segments can run it too."""

    def is_done(self, unit: Disc) -> bool:
        if unit.record.table:  # it has no pixels, but the key refuses settings that do not fit it
            self.key(unit)
            return True
        return super().is_done(unit)

    def start(self, unit: Any, progress: Progress) -> Any:
        return self.function(unit.segmented, progress)


class SegmentingStep(Step["Disc", None]):
    """The step whose result the study stores, and knows by its content. It is read as `disc.labels`."""

    def key(self, unit: Disc) -> str:
        return unit.labels_key

    def is_done(self, unit: Disc) -> bool:
        return unit.is_analysed

    def keep(self, unit: Any, result: Reading) -> None:
        unit.keep(result.nuclei)
        for step, value in result.further:
            step.keep(unit, value)


def step(
    *pipelines: Pipeline, **entry: Any
) -> Callable[[Callable[[Subject, Progress], Value]], Step[Subject, Value]]:
    """Make a function the next step of some pipelines; `entry` has the fields of `Step`."""
    return lambda function: _append(pipelines, Step(function, **entry))


def worker_step(
    *pipelines: Pipeline, **entry: Any
) -> Callable[[Callable[[Subject, Progress], Callable[[], Value]]], Step[Subject, Value]]:
    """Do as `step` does, for a function that returns a picklable call for a thread or process to make."""
    return lambda function: _append(pipelines, Step(function, in_worker=True, **entry))


def pixel_step(
    *pipelines: Pipeline, **entry: Any
) -> Callable[[Callable[[SegmentedImage, Progress], Value]], PixelStep[Value]]:
    """Do as `step` does, for a function of an image's pixels and nuclei."""
    return lambda function: _append(pipelines, PixelStep(function, "pixels", **entry))


def segmenting_step(
    *pipelines: Pipeline, **entry: Any
) -> Callable[[Callable[[ImageDisc, Progress], Callable[[], Reading]]], SegmentingStep]:
    """Do as `step` does, for the function that finds an image's nuclei."""
    return lambda function: _append(pipelines, SegmentingStep(function, "pixels", in_worker=True, **entry))


Added = TypeVar("Added", bound=Step[Any, Any])


def _append(pipelines: Sequence[Pipeline], added: Added) -> Added:
    for pipeline in pipelines:
        pipeline.append(added)
    return added
