"""Styling and saving of all figures. No function changes `matplotlib.rcParams`, so each may run in any thread."""

import io
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from kw2v.errors import Kw2vError, format_value
from kw2v.files.writing.atomic_write import write_atomically
from kw2v.report.colours import COLOURS

_DPI = 110
_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "PingFang SC",
    "Hiragino Sans",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
)
_SAVE_LOCK = threading.Lock()  # `warnings.catch_warnings` modifies global state and is not thread-safe.


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        save_figure(self, image)
        return image.getvalue()


def create_figure(width: float, height: float, is_constrained: bool = True) -> Figure:
    """Return an empty figure of `width` by `height` inches. Pass it to `apply_style` once it is drawn."""
    return NotebookFigure((width, height), _DPI, layout="constrained" if is_constrained else None)


def apply_style(figure: Figure) -> Figure:
    """Disable TeX parsing in all texts of `figure`, add installed CJK fonts, and hide the top and right spines."""
    installed_fonts = set(font_manager.get_font_names())
    font_family = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed_fonts)]
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False, fontfamily=font_family)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def format_label(label: object, max_length: int) -> str:
    """Return `label` without control characters, truncated to `max_length` characters."""
    text = "".join(filter(str.isprintable, str(label)))
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def draw_losses(axes: Axes, losses: Mapping[str, Sequence[float]], y_label: str = "cross-entropy") -> None:
    """Draw a curve by epoch for each entry of `losses`, with a legend if there are several."""
    for (name, values), colour in zip(losses.items(), COLOURS, strict=False):
        axes.plot(range(1, len(values) + 1), values, color=colour, marker="o", markersize=3, label=name)
    axes.set_title("Loss by epoch", loc="left")
    axes.set(xlabel="epoch", ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="y", style="plain", useOffset=False)  # An offset text would overlap the title.
    if len(losses) > 1:
        axes.legend(frameon=False)


def save_figure(figure: Figure, path: Path | IO[bytes]) -> None:
    """Write `figure` in the format of the suffix of `path`, or as PNG to a stream."""
    with _SAVE_LOCK, warnings.catch_warnings():
        # Matplotlib warns once for each character that no installed font has.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(path, format=None if isinstance(path, Path) else "png")


def validate_figure_path(path: Path) -> Path:
    if path.suffix.lower() not in _SUFFIXES:
        raise Kw2vError(f"Expected an image name that ends in {', '.join(_SUFFIXES)}, got {format_value(path.name)}.")
    return path


def write_figure(figure: Figure, path: Path, overwrite: bool) -> None:
    """Validate `path`, and write `figure` to it atomically."""
    with write_atomically(validate_figure_path(path), overwrite) as temporary_path:
        save_figure(figure, temporary_path)
