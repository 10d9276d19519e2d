"""What the keys and buttons do to the selected nuclei, and the review queue."""

from collections.abc import Callable

from qtpy.QtCore import QObject, Signal

from napari_flyqma.model.schemes import UNLABELLED
from napari_flyqma.plugin.messages import NotYetError
from napari_flyqma.plugin.session import Session
from napari_flyqma.study.discs.disc import Cell
from napari_flyqma.study.study import Study
from napari_flyqma.study.viewing import curation


class Curator(QObject):
    """`visited` are the cells that the review has shown, the one in view last; empty outside a review."""

    reviewed = Signal()

    def __init__(self, session: Session, centre_on: Callable[[Cell], None]) -> None:
        super().__init__()
        self._session, self._centre_on = session, centre_on
        self.visited: list[Cell] = []

    # Genotypes

    def label(self, genotype: int | None) -> None:
        """Label the selected nuclei; None gives them back their automatic label, and puts them back in."""
        cells = self._chosen()

        def label(study: Study, disc: str) -> None:
            with study.edit("Label cells", disc):
                study.label_cells(cells, genotype, disc=disc)
                if any(self._is_excluded(cell) for cell in cells):
                    study.exclude_cells(cells, False, disc=disc)

        self._session.edit(label)
        if genotype is not None:
            self._move_on()

    def exclude(self) -> None:
        """Exclude the selected nuclei, or put them back if all are excluded."""
        cells = self._chosen()
        excluded = not all(map(self._is_excluded, cells))
        self._session.edit(lambda study, disc: study.exclude_cells(cells, excluded, disc=disc))
        self._move_on()

    def accept(self) -> None:
        """Make the automatic labels of the selected nuclei manual ones."""
        cells = self._chosen()
        automatic = dict(zip(cells, self._automatic(cells), strict=True))

        def accept(study: Study, disc: str) -> None:
            with study.edit("Accept labels", disc):
                for genotype in set(automatic.values()) - {UNLABELLED}:
                    study.label_cells(
                        [cell for cell in cells if automatic[cell] == genotype], genotype, disc=disc
                    )

        self._session.edit(accept)
        self._move_on()

    def select_clones(self) -> None:
        """Widen the selection to the whole clones of its nuclei."""
        self._refuse_if_blind()
        cells, results = self._chosen(), self._session.results
        if not results:
            raise NotYetError("The clones are being found again. Try once more in a moment.")
        self._session.select(curation.whole_clones(results.cells, results.disc.rows(cells)))

    # Nuclei

    def merge(self) -> None:
        cells = self._chosen()
        t, labels = self._of_one_frame(cells)
        self._session.edit(lambda study, disc: study.merge_nuclei(labels, t=t, disc=disc))
        self._session.select(cells[:1])

    def delete(self) -> None:
        t, labels = self._of_one_frame(self._chosen())
        self._session.edit(lambda study, disc: study.delete_nuclei(labels, t=t, disc=disc))
        self._session.select(())

    def split(self) -> None:
        """Split the selected nucleus where it is narrowest."""
        if len(cells := self._chosen()) > 1:
            raise NotYetError("Select one nucleus to split.")
        t, label = cells[0]
        self._session.edit(lambda study, disc: study.split_nucleus(label, t=t, disc=disc))

    # The review queue

    def next(self) -> None:
        """Go to the least confident cell that has no manual label and has not been shown."""
        session = self._session
        if session.last_cells is None or not session.disc:
            raise NotYetError("There are no genotypes to review yet.")
        order = curation.review_order(session.last_cells, blind=session.blind)
        done = {*self.visited, *session.disc.marked}
        cells = ((int(t), int(label)) for t, label in order)
        if cell := next((cell for cell in cells if cell not in done), None):
            self.visited.append(cell)
            self._show(cell)
        else:
            self.stop()

    def previous(self) -> None:
        if len(self.visited) > 1:
            self.visited.pop()
            self._show(self.visited[-1])

    def stop(self) -> None:
        """End the review, and select nothing."""
        self.visited = []
        self._session.select(())
        self.reviewed.emit()

    def _show(self, cell: Cell) -> None:
        self._centre_on(cell)
        self._session.select([cell])
        self.reviewed.emit()

    def _move_on(self) -> None:
        if self.visited and self._session.selection == {self.visited[-1]}:
            self.next()

    def _chosen(self) -> list[Cell]:
        if not self._session.selection:
            raise NotYetError("Click a nucleus first.")
        return sorted(self._session.selection)

    def _is_excluded(self, cell: Cell) -> bool:
        mark = self._session.disc and self._session.disc.marked.get(cell)
        return bool(mark and mark.excluded)

    def _automatic(self, cells: list[Cell]) -> list[int]:
        """Return what the overlay shows of the annotator's labels."""
        self._refuse_if_blind()
        if (table := self._session.last_cells) is None:
            raise NotYetError("There are no automatic labels yet.")
        values: list[int] = (
            table.set_index(["t", "label"])["genotype_auto"].reindex(cells, fill_value=UNLABELLED).tolist()
        )
        return values

    def _refuse_if_blind(self) -> None:
        if self._session.blind:
            raise NotYetError("That would show the automatic labels, which blind mode hides.")

    @staticmethod
    def _of_one_frame(cells: list[Cell]) -> tuple[int, list[int]]:
        if len({t for t, _ in cells}) > 1:
            raise NotYetError("The selected nuclei lie in different frames.")
        return cells[0][0], [label for _, label in cells]
