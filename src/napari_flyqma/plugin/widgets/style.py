"""The dock's look in each of napari's themes."""

from napari.utils.theme import get_theme

_STYLE = """
QPushButton#primary {{ background: {current}; font-weight: bold; }}
QPushButton#primary:disabled {{ background: {foreground}; }}
QPushButton#tab {{ background: transparent; border-radius: 0; padding: 5px 4px; font-size: {font};
                   border-bottom: 2px solid {foreground}; }}
QPushButton#tab:hover {{ background: {foreground}; }}
QPushButton#tab:checked {{ background: {foreground}; border-bottom: 2px solid {current}; }}
QPushButton#fold {{ background: transparent; text-align: left; padding: 3px 0; }}
QPushButton#legend {{ background: {foreground}; text-align: left; font-size: {font}; }}
QPushButton#legend:hover, QPushButton#fold:hover {{ background: {primary}; }}
QLabel#heading {{ font-weight: bold; padding-top: 4px; }}
QLabel#hint {{ color: {quiet}; font-size: {font}; }}
QLabel#problem {{ border-left: 3px solid {warning}; padding-left: 5px; }}
QProgressBar::chunk {{ background: {current}; }}
"""


def style_sheet(name: str) -> str:
    theme = get_theme(name)
    colors = {part: getattr(theme, part).as_hex() for part in ("current", "foreground", "primary", "warning")}
    quiet = "rgba({}, {}, {}, 175)".format(*theme.text.as_rgb_tuple()[:3])
    return _STYLE.format(**colors, quiet=quiet, font=theme.font_size)
