"""The Discs panel: the study's discs with their conditions and states, and the batch."""

from pathlib import Path
from typing import Any

from napari.utils.notifications import show_info

from napari_flyqma.model.errors import InputError
from napari_flyqma.plugin.controller import Controller
from napari_flyqma.plugin.widgets import dialogs
from napari_flyqma.plugin.widgets.dialogs import Positions, settle_positions
from napari_flyqma.plugin.widgets.panel import Panel
from napari_flyqma.plugin.widgets.parts import Listing, Text, button, paragraphs, row
from napari_flyqma.plugin.worker import guarded
from napari_flyqma.study.inputs.plan import Inputs
from napari_flyqma.study.recipe_file import read_recipe, write_recipe
from napari_flyqma.study.viewing.starting import add_files, add_inputs, add_opened

_NAME, _CONDITION, _STATE, _USE = range(4)


class DiscsPanel(Panel):
    """Files that are dropped on it join the study."""

    is_blind_safe = True

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.setAcceptDrops(True)
        self.list = self.add(
            Listing(
                ["Disc", "Condition", "State", "Use"], self._change, typed=[_NAME, _CONDITION], most_rows=9
            )
        )
        self.list.cellClicked.connect(lambda line, column: guarded(lambda: self._show(line, column))())
        self.hint("Double-click a name or a condition to change it. A condition goes to all the chosen rows.")
        self.add_files = button(
            "Add files…",
            self._ask_files,
            "Images, with masks named after them if you have those. Or drop them here.",
        )
        self.add_sheet = button(
            "Sample sheet…",
            self._ask_sheet,
            "A table of files with their discs, conditions, masks and regions.",
        )
        self.remove = button(
            "Remove", self._remove, "Take the chosen discs out of the study. Their files stay."
        )
        self.add(row(self.add_files, self.add_sheet, self.remove))
        self.add_open = self.add(button("", self._add_open, "They are analysed with this study's settings."))
        self.batch = self.add(
            button(
                "Analyse all, and write the report",
                self._analyse_all,
                "An interrupted batch goes on where it stopped.",
            )
        )
        self.flags = self.add(Text())
        self.save_recipe = button(
            "Save…", self._save_recipe, "Save every setting, for another study or for flyqma run --recipe."
        )
        self.load_recipe = button("Apply…", self._load_recipe, "Use a saved recipe for all discs.")
        self.fold(
            "Recipe", Text("One recipe holds for all discs.", "hint"), row(self.save_recipe, self.load_recipe)
        )
        self._names: list[str] = []
        self._current = ""

    def refresh(self) -> None:
        state = self.state
        assert state.snapshot
        failed = state.analysis.failures if state.analysis else {}
        self._names, rows = list(state.snapshot.discs), []
        for name, disc in state.snapshot.discs.items():
            record = disc.record
            stage = (
                "failed" if name in failed else "control" if record.control else state.states.get(name, "")
            )
            rows.append((name, record.condition or "", stage, not record.excluded))
        self.list.display(rows)
        if state.disc and state.disc.id != self._current:
            self._current = state.disc.id
            self.list.selectRow(self._names.index(state.disc.name))
        self.list.setColumnHidden(_CONDITION, state.blind)
        others = len(self.controller.images.others())
        self.add_open.setText(
            f"Add the {others} other open images" if others > 1 else "Add the other open image"
        )
        self.add_open.setVisible(others > 0)
        if state.blind:
            self.flags.say("")
        elif state.analysis:
            self.flags.say(paragraphs([*failed.values(), *state.flags]), markup=True)
        else:
            self.flags.withdraw("")

    def dragEnterEvent(self, event: Any) -> None:  # noqa: N802
        event.setAccepted(event.mimeData().hasUrls())

    def dropEvent(self, event: Any) -> None:  # noqa: N802
        guarded(lambda: self.add_paths([Path(url.toLocalFile()) for url in event.mimeData().urls()]))()

    def add_paths(self, paths: list[Path]) -> None:
        state, chosen_for = self.state, self.state.study

        def add(positions: Positions) -> None:
            if state.study is chosen_for:
                state.run(
                    "Adding files", lambda study, _: add_files(study, paths, positions), state.finish_adding
                )

        if paths:
            settle_positions(state, paths, add)

    def _show(self, line: int, column: int) -> None:
        if len(self.list.chosen) == 1 and column in (_NAME, _STATE):
            self.state.show_disc(self._names[line])

    def _change(self, line: int, column: int, value: Any) -> None:
        changes = {
            _NAME: {"name": value},
            _CONDITION: {"condition": value or None},
            _USE: {"excluded": not value},
        }[column]
        lines = self.list.chosen if column == _CONDITION and line in self.list.chosen else [line]
        names, study = [self._names[each] for each in lines], self.state.study
        assert study
        with study.edit("Change discs"):
            for name in names:
                study.update_disc(name, **changes)

    def _remove(self) -> None:
        names, study = [self._names[line] for line in self.list.chosen], self.state.study
        if not (names and study):
            raise InputError("Choose a disc in the list first.")
        with study.edit("Remove discs"):
            for name in names:
                study.remove_disc(name)

    def _ask_files(self) -> None:
        self.add_paths(
            dialogs.ask_files(
                self, "Add images or tables", self.state.study.folder.parent if self.state.study else None
            )
        )

    def _ask_sheet(self) -> None:
        if path := dialogs.ask_file(self, "Choose a sample sheet"):
            self.state.run(
                "Adding files",
                lambda study, _: add_inputs(study, Inputs(samples=path)),
                self.state.finish_adding,
            )

    def _add_open(self) -> None:
        images = self.controller.images.others()
        self.state.run(
            "Adding images", lambda study, _: add_opened(study, images), lambda _: self.state.recompute()
        )

    def _analyse_all(self) -> None:
        self.state.analyse_all(lambda: show_info("All discs are analysed. The report is in Export."))

    def _save_recipe(self) -> None:
        assert self.state.study
        if path := dialogs.ask_new_file(
            self, "Save the recipe", self.state.study.folder.parent / "recipe", [".toml"]
        ):
            write_recipe(path, self.state.recipe)

    def _load_recipe(self) -> None:
        if path := dialogs.ask_file(self, "Choose a recipe"):
            self.state.set_recipe(**dict(read_recipe(path)))
