"""How quickly the viewer answers, beside napari's own times. It needs a display.

    xvfb-run -a -s '-screen 0 1600x1000x24' python -m benchmarks.viewer

Times are the processor time of the Qt thread, which other load on the machine disturbs least.
Each column has a process of its own, so both include what is slow only the first time.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

os.environ.setdefault(
    "LP_NUM_THREADS", "0"
)  # a software renderer then paints on the Qt thread, and is counted
SPACING, RADIUS = 14, 5.5
CLICKS = 15
# The target: no action holds the Qt thread for longer than this many repaints.
REPAINTS = 3


def milliseconds(action):
    start = time.thread_time()
    action()
    return 1000 * (time.thread_time() - start)


def write_plane(path, count, seed=0, frames=1):
    """Write about `count` round nuclei on a grid, in square clones; return their labels."""
    import tifffile

    side = round(count**0.5)
    y, x = np.mgrid[:SPACING, :SPACING] - (SPACING - 1) / 2
    dot = np.hypot(y, x) < RADIUS
    random = np.random.default_rng(seed)
    dosage = np.kron(random.integers(0, 3, (side // 8 + 1,) * 2), np.ones((8, 8)))[:side, :side]
    levels = np.array([np.ones_like(dosage), 1 + dosage / 2, 0.5 * 2**dosage])
    levels *= 500 * random.lognormal(0, 0.15, levels.shape)
    pixels = np.kron(levels, dot) + random.normal(60, 8, (frames, 3, side * SPACING, side * SPACING))
    names = {"axes": "TCYX", "Channel": {"Name": ["DAPI", "GFP", "RFP"]}}
    tifffile.imwrite(path, pixels.astype(np.uint16), metadata=names, photometric="minisblack")
    return np.kron(np.arange(1, side**2 + 1, dtype=np.int32).reshape(side, side), dot)


def start():
    """Start napari and open the dock; return a user, the milliseconds of each, and the longest hold after."""
    began = time.thread_time()
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    QApplication.processEvents()
    started = time.thread_time()
    from napari_flyqma.plugin.launch import open_dock

    open_dock(viewer)
    QApplication.processEvents()
    opened = time.thread_time()
    from tests.plugin.user import SIZE, User

    viewer.window.resize(*SIZE)
    for _ in range(3):
        QApplication.processEvents()
    users = []
    loading = longest_hold(lambda: users.append(User(viewer)))
    return users[0], 1000 * (started - began), 1000 * (opened - started), loading


def longest_hold(action):
    """Return the longest that the Qt thread was busy at a stretch, during an action."""
    from qtpy.QtCore import QEvent, QObject, QTimer

    stretches, last = [], [time.thread_time()]

    class Ticker(QObject):
        def eventFilter(self, _, event):  # noqa: N802
            if event.type() == QEvent.Type.Timer:
                stretches.append(time.thread_time() - last[0])
                last[0] = time.thread_time()
            return False

    timer, ticker = QTimer(), Ticker()
    timer.installEventFilter(ticker)
    timer.start(0)
    action()
    timer.stop()
    return 1000 * max(stretches)


def next_plane(dims):
    dims.set_current_step(0, (dims.current_step[0] + 1) % dims.nsteps[0])


def napari_actions(user, labels):
    """Yield the name of each call of napari's that the plugin cannot divide, and the call."""
    from napari.layers import Image, Labels, Shapes, Tracks, Vectors
    from qtpy.QtCore import QPointF

    layers, side, random = user.viewer.layers, len(labels), np.random.default_rng(0)
    channels = np.array([labels] * 3, np.uint16)
    places = random.uniform(0, side, (labels.max(), 2)) + random.normal(size=(3, labels.max(), 2))
    add_channels = partial(user.viewer.add_image, channel_axis=0, rgb=False)
    yield "Add three channels, as for a dropped file", partial(add_channels, channels)
    layers.pop()
    yield "Add one Image layer", partial(layers.append, Image(channels[0], blending="additive"))
    yield "Add a Labels layer", partial(layers.append, Labels(labels))
    region = Shapes(
        [[(0, 0), (0, side), (side, 0)]], shape_type="polygon", text=["region 1"], face_color="#0000"
    )
    yield "Add a Shapes layer with a named polygon", partial(layers.append, region)
    user.viewer.add_shapes().mode, user.place = "add_polyline", lambda point: QPointF(*point)
    yield "Draw a line with its tool", partial(user.click_along, [(200, 200), (250, 300), (200, 400)])
    yield "Remove a layer", layers.pop
    lines = np.stack([places.reshape(-1, 2), random.normal(0, SPACING / 2, (3 * labels.max(), 2))], axis=1)
    yield "Add a Vectors layer", partial(layers.append, Vectors(lines, vector_style="line"))
    layers.pop()
    yield "Add the three channels of a stack", partial(add_channels, np.stack([channels] * 3, axis=1))
    yield "Switch planes", partial(next_plane, user.viewer.dims)
    del layers[:3]
    t, track = np.indices(places.shape[:2]).reshape(2, -1)
    tracks = Tracks(np.column_stack([track, t, places.reshape(-1, 2)]))
    yield "Add a Tracks layer", partial(layers.append, tracks)
    layers.pop()
    yield "Close an empty dock", user.close_dock


def disc_actions(user, path):
    """Yield the name of each action from a file to its results, and what does it."""
    yield "Drop an image", partial(user.drop, path)
    yield "Set the roles", partial(user.set_roles, marker="RFP", reporter="GFP")
    yield "Analyse", partial(user.press, user.dock.header.analyse)
    for title in (*list(user.dock.tabs)[1:], "Channels"):
        yield f"Turn to {title}", partial(user.tab, title)


def edit_actions(user, side):
    """Yield the edits of genotypes, nuclei and regions. A nucleus is selected at the start."""
    from tests.plugin.user import centre, inner_cells, loop

    middle = np.array([side, side]) / 2
    yield "Exclude a nucleus, to the new statistics", partial(user.key, "X")
    yield "Select its clone", partial(user.key, "W")
    user.press(user.dock.panel("Curate").lasso)
    yield "Lasso a tenth of the nuclei", partial(user.drag, loop(middle, side * 0.18))
    yield "Label them", partial(user.key, "2")
    yield "Undo", partial(user.key, "Ctrl+Z")
    yield "Redo", partial(user.key, "Ctrl+Shift+Z")
    user.key("Esc")
    yield "Next in the review", partial(user.key, "N")
    yield "Delete a nucleus", partial(user.key, "Del")
    user.key("Esc")
    blind = user.dock.panel("Curate").blind
    yield "Blind mode, on and off", lambda: (user.press(blind), user.press(blind))
    user.viewer.reset_view()
    segment, cell = user.tab("Segment"), centre(inner_cells(user, 3)[1])
    user.click(cell)
    yield "Split a nucleus", partial(user.key, "K")
    yield "Paint a nucleus", lambda: (user.press(segment.paint), user.drag(loop(cell, SPACING)))
    yield "Preview the settings", lambda: (user.press(segment.settings.toggle), user.press(segment.preview))
    user.press(segment.settings.toggle)
    yield "Show the background pixels", lambda: user.press(user.tab("Correct").used)
    yield "Show the neighbour graph", lambda: user.choose(user.tab("Annotate").overlay, "Neighbour graph")
    yield "Put it away, and turn to Region", partial(user.tab, "Region")
    region = user.dock.panel("Region")
    yield "Draw a region", lambda: (user.press(region.include), user.drag(loop(middle, side * 0.4)))
    furrow = side * np.array([(0.1, 0.2), (0.5, 0.15), (0.9, 0.2)])
    yield "Draw the furrow", lambda: (user.press(region.draw_furrow), user.click_along(furrow))
    yield "Mark its posterior side", partial(user.click, middle)


def study_actions(user, second, stack):
    """Yield the actions on whole discs and studies."""
    header, folder = user.dock.header, user.state.study.folder
    yield "Add a disc", partial(user.tab("Discs").add_paths, [second])
    yield "Switch to it", partial(user.key, "PgDown")
    yield "Analyse all", partial(user.press, header.analyse_all)
    yield "Switch back", partial(user.key, "PgUp")
    user.press(user.tab("Curate").blind)
    yield "Switch discs in blind mode", lambda: (user.key("PgDown"), user.key("PgUp"))
    user.press(user.tab("Curate").blind)
    yield "Export the tables", partial(user.press, user.tab("Export").tables)
    user.tab("Channels")
    yield "Drop a stack in place of the study", partial(user.drop, stack)
    yield "Analyse the stack", partial(user.press, header.analyse)
    yield "Switch planes", partial(next_plane, user.viewer.dims)
    yield "Track it as a movie", partial(user.press, user.tab("Track").track)
    user.tab("Channels")
    yield "Open a study in place of that", partial(user.dock.open, [folder])
    yield "Close the dock and its study", user.close_dock
    user.viewer.layers.clear()
    yield "Open the dock", user.open_dock
    yield "Open a study", partial(user.dock.open, [folder])
    yield "Open an image with Open…, in its place", partial(user.dock.open, [stack])
    user.close_dock()
    user.viewer.layers.clear()
    user.open_dock()


def time_keys(user):
    """Return the milliseconds of a key: its own, and until it is painted with and without the channels."""
    from tests.plugin.user import centre, color_at, inner_cells

    def click(cell):
        user.click(centre(cell), wait=False)
        user.wait(lambda: True)
        key = str((cell["genotype"] + 1) % 3)
        own = milliseconds(lambda: user.key(key, wait=False))
        assert color_at(user, centre(cell))[3] == 1
        return own, own + milliseconds(user.canvas.grabFramebuffer)

    cells = inner_cells(user, 2 * CLICKS)
    own, over_image = np.median([click(cell) for cell in cells[::2]], axis=0)
    for layer in user.controller.images.channels.values():
        layer.visible = False
    _, alone = np.median([click(cell) for cell in cells[1::2]], axis=0)
    for layer in user.controller.images.channels.values():
        layer.visible = True
    user.wait()
    return {
        "A key: saving the edit and patching the layer": own,
        "A key, to its new colour on screen; overlay alone": alone,
        "A key, to its new colour on screen; over three channels": over_image,
    }


def holds(user, actions):
    def hold(action):
        user.wait()
        return longest_hold(lambda: (action(), user.wait()))

    return {name: hold(action) for name, action in actions}


def measure_napari(folder, count):
    """Return the longest hold of each of napari's calls, in a viewer whose dock is an empty widget."""
    import napari
    from qtpy.QtWidgets import QWidget

    from tests.plugin.user import User

    class Alone(User):
        is_idle = True

        def open_dock(self):
            self.dock, self.controller = QWidget(), self
            self.dock.setMinimumWidth(400)
            self.viewer.window.add_dock_widget(self.dock, area="right")

    user = Alone(napari.Viewer())
    found = holds(user, napari_actions(user, write_plane(folder / "bare.ome.tif", count)))
    user.viewer.close()
    return {"Longest hold of napari alone": found}


def measure(folder, count):
    """Return the milliseconds of the start, napari's repaints, a key, and each action's longest hold."""
    user, napari_start, dock, loading = start()
    viewer, (path, second, stack) = user.viewer, (folder / f"{name}.ome.tif" for name in "abc")
    labels = write_plane(path, count)
    write_plane(second, count, seed=1)
    write_plane(stack, count, frames=3)
    longest = {"Libraries loading behind the empty dock": loading} | holds(user, disc_actions(user, path))
    user.tab("Curate")
    nuclei = len(user.state.results.cells)
    everything = statistics.median(milliseconds(user.canvas.grabFramebuffer) for _ in range(CLICKS))
    keys = time_keys(user)
    longest |= holds(user, edit_actions(user, len(labels)))
    longest |= holds(user, study_actions(user, second, stack))
    bare = viewer.add_labels(labels)
    user.wait()
    repaint = statistics.median(
        milliseconds(lambda: (bare.refresh(), user.canvas.grabFramebuffer())) for _ in range(CLICKS)
    )
    user.close_dock()
    viewer.close()
    times = {
        "Nuclei": nuclei,
        "napari's start": napari_start,
        "Opening the dock": dock,
        "napari repainting a bare Labels layer": repaint,
        "napari painting three channels and the overlay": everything,
        "The target for a hold: three of those": REPAINTS * everything,
    }
    return {"Milliseconds": times | keys, "Longest hold": longest}


def in_new_process(function, count):
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"XDG_CONFIG_HOME": folder, "XDG_DATA_HOME": folder}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, Path(folder), count).result()


def main(counts=(2_000, 20_000)):
    columns = [in_new_process(measure, count) | in_new_process(measure_napari, count) for count in counts]
    for title, names in columns[0].items():
        print(f"| {title} | " + " ".join(f"{count:,} nuclei |" for count in counts))
        print("| --- |" + " ---: |" * len(counts))
        for name in names:
            print(f"| {name} | " + " | ".join(f"{column[title][name]:,.0f}" for column in columns) + " |")
        print()


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or (2_000, 20_000))
