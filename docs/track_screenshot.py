"""Make the manual's screenshot of the Track panel.

xvfb-run -a -s '-screen 0 1600x1000x24' python -m docs.track_screenshot
"""

import os
import tempfile

import napari

from docs.screenshots import shoot
from tests.plugin.user import User, centre

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"XDG_CONFIG_HOME": folder, "XDG_DATA_HOME": folder}
        user = User(napari.Viewer())
        user.viewer.open_sample("napari-flyqma", "movie")
        user.wait()
        panel = user.tab("Track")
        user.press(panel.track)
        user.choose(panel.coloring, "By genotype")
        cells = user.state.study.detections
        mothers = cells["parent"].map(cells["genotype"])
        twin = cells[(cells["genotype"] == 0) & (mothers == 1) & (cells["t"] > 30)].iloc[0]
        user.viewer.dims.set_current_step(0, twin["t"])
        user.click(centre(twin))
        shoot(user, "track-panel")
        user.close_dock()
        user.viewer.close()
