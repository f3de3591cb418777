"""Accuracy curves and confusion matrices, and the files of a finished sweep."""

import functools
import logging
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
from jaxtyping import Int
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.text import Text

from trisl_jax._host.files import PathLike, atomic_path, refuse_existing, write_csv, write_text
from trisl_jax.evaluation.metrics import wilson_interval
from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.models.decisions import FAMILIAR

_log = logging.getLogger(__name__)

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""

SWEEP_FILES = ("sweep.csv", "accuracy.png", "confusion.png", "unknown.png")
_AXES = {"snr_db": "SNR (dB)", "missing": "missing pulses (%)", "false": "false pulses (%)"}
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
_CJK = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_MOST_NUMBERED = 25
"""Up to so many classes, a confusion matrix has its numbers."""
_FEW_CLASSES = 8
"""Up to so many, those numbers have room to be larger."""
_MOST_NAMES = 40
"""More would not fit in a legend or along an axis."""


def literal(text: str) -> str:
    """A user's text, safe from being read as mathematics, and short enough to leave room."""
    return (text if len(text) <= 80 else f"{text[:79]}…").replace("$", r"\$")


def style(number: int, **changes: Any) -> dict[str, Any]:
    """A colour, a marker and a dash, so that curves differ in more than colour."""
    dash = ("-", "--", ":", "-.")[number // len(COLOURS) % 4]
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": "os^DvP*X"[number % 8],
        "linestyle": dash,
        **changes,
    }


def legend(figure: FigureBase, names: Sequence[str], *, title: str = "", **line: Any) -> None:
    """Names the `style` of each number, beside the figure."""
    shown = [literal(name) for name in names[:_MOST_NAMES]]
    keys = [Line2D([], [], **style(number, **line)) for number in range(len(shown))]
    box = figure.legend(
        keys,
        ["."] * len(keys),
        loc="outside right center",
        title=title or None,
        ncols=math.ceil(len(keys) / 20),
        frameon=False,
        fontsize=9,
    )
    # Set afterwards, as a legend would skip a name that starts with an underscore.
    for text, name in zip(box.get_texts(), shown, strict=True):
        text.set_text(name)


def grid(
    count: int, *, columns: int, size: tuple[float, float], margin: tuple[float, float] = (0, 0)
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of about `size` inches."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    inches = (columns * size[0] + margin[0], rows * size[1] + margin[1])
    figure = Figure(figsize=inches, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def _fonts_for(text: str) -> list[str]:
    """An installed font that has the Chinese, Japanese or Korean characters of a text, if any."""
    wanted = set(map(ord, _CJK.findall(text)))
    if not (fonts := [name for name, has in _cjk_fonts().items() if wanted <= has]):
        _warn_of_no_font()
    return fonts[:1]


@functools.cache
def _warn_of_no_font() -> None:
    _log.warning(
        "No installed font has all the characters of your labels, so figures show boxes. "
        "Install one, such as Noto Sans CJK, and delete Matplotlib's font cache in %s.",
        matplotlib.get_cachedir(),
    )


@functools.cache
def _cjk_fonts() -> dict[str, frozenset[int]]:
    fonts = {font.name: font.fname for font in font_manager.fontManager.ttflist}
    # The last resort has every character, as a box.
    maps = {
        n: font_manager.get_font(fonts[n]).get_charmap()
        for n in sorted(fonts)
        if "Last Resort" not in n
    }
    return {name: frozenset(own) for name, own in maps.items() if ord("中") in own}


def render(figure: Figure, target: Path | IO[bytes], extension: str) -> None:
    """Draws a figure. A PDF embeds TrueType fonts, as publishers ask."""
    for text in figure.findobj(Text):
        if _CJK.search(text.get_text()):
            text.set_fontfamily([*text.get_fontfamily(), *_fonts_for(text.get_text())])
    with warnings.catch_warnings(), matplotlib.rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables show such names whole.
        figure.savefig(target, format=extension, dpi=120)
    figure.set_layout_engine("none")  # Laying it out again would take as long as drawing.


def save_figure(figure: Figure, path: PathLike, *, overwrite: bool = False) -> None:
    """Writes a figure in the format that the extension names, such as PNG or PDF.

    Args:
        figure: A Matplotlib figure.
        path: The new file.
        overwrite: Whether a file that is already there may be replaced.

    >>> save_figure(Figure(), "empty.pdf")
    >>> Path("empty.pdf").read_bytes()[:4]
    b'%PDF'
    """
    with atomic_path(path, overwrite=overwrite) as scratch:
        render(figure, scratch, scratch.suffix[1:] or "png")


def accuracy_curves(sweeps: Mapping[str, Sweep]) -> Figure:
    """A panel for each quantity swept, with the others at zero, and a curve for each sweep.

    A sweep with two protocols has a curve for each.

    Args:
        sweeps: By the name that each gets in the legend.

    Returns:
        A Matplotlib figure, with a 95% interval around each curve.

    >>> import lpi
    >>> from trisl_jax import configs
    >>> config = configs.load("lpi", "default", {"sweep.snr_db": (-20, 10), "sweep.per_class": 2})
    >>> accuracy_curves({"shipped": lpi.sweep("waveforms", config)}).axes[0].get_xlabel()
    'SNR (dB)'
    """
    sweeps = {
        ", ".join(filter(None, [name, protocol])): own
        for name, sweep in sweeps.items()
        for protocol, own in sweep.by_protocol().items()
    }
    names = list(next(iter(sweeps.values())).cells[0].condition)
    figure = Figure(
        figsize=(4.8 * max(len(names), 1) + 2 * (len(sweeps) > 1), 3.6), layout="constrained"
    )
    panels = figure.subplots(1, max(len(names), 1), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names or [""], strict=True):
        for number, sweep in enumerate(sweeps.values()):
            rows = [r for r in sweep.rows() if not any(r[n] for n in names if n != name)]
            rows.sort(key=lambda row: row.get(name, 0))
            x = [row.get(name, 0) * (100 if name in ("missing", "false") else 1) for row in rows]
            y, low, high = ([100 * r[k] for r in rows] for k in ("accuracy", "low", "high"))
            (line,) = axes.plot(x, y, markersize=4, **style(number))
            axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(xlabel=_AXES.get(name, name), ylim=(0, 102))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("accuracy (%), with 95% interval")
    if len(sweeps) > 1:
        legend(figure, list(sweeps))
    return figure


def accuracy_figure(sweep: Sweep) -> Figure:
    """Curves over the conditions, or with only one, a bar for each class."""
    if len(sweep.cells) > 1:
        return accuracy_curves({"": sweep})
    counts = sweep.confusion(sweep.cells[0])
    seen = np.flatnonzero(counts.any(axis=1))
    right, total = counts[seen, seen], counts[seen].sum(axis=1)
    ends = np.transpose([wilson_interval(*pair) for pair in zip(right, total, strict=True)])
    figure, (axes,) = grid(1, columns=1, size=(6, 1.2 + 0.25 * min(len(seen), _MOST_NAMES)))
    spans = 100 * np.abs(ends - right / total)
    axes.barh(np.arange(len(seen)), 100 * right / total, xerr=spans, color=COLOURS[0])
    names = [literal(sweep.classes[k]) for k in seen] if len(seen) <= _MOST_NAMES else []
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="accuracy (%), with 95% interval", xlim=(0, 102), ylim=(len(seen) - 0.5, -0.5))
    return figure


def rejection_figure(sweep: Sweep) -> Figure:
    """Taught examples kept and untaught ones refused: against each other, and by the limit."""
    figure, (trade, by_limit) = grid(2, columns=2, size=(4.6, 3.8))
    trade.plot(*(100 * np.array(sweep.rejection_curve())), color=COLOURS[0], label="any limit")
    usual = 100 * np.array(sweep.rejection_curve(np.array([FAMILIAR])))
    trade.plot(*usual, "o", color=COLOURS[1], label=f"the usual limit, {FAMILIAR}")
    trade.set(xlabel="taught examples kept (%)", ylabel="untaught examples answered unknown (%)")
    trade.set(xlim=(-2, 102), ylim=(-2, 102))
    trade.legend(frameon=False, loc="lower left")

    limits, names = np.linspace(0, 1, 201), ("taught, and kept", "untaught, and unknown")
    for number, shares in enumerate(sweep.rejection_curve(limits)):
        line: Any = {"color": COLOURS[2 + number], "linestyle": ("-", "--")[number]}
        by_limit.plot(limits, 100 * shares, label=names[number], **line)
    by_limit.axvline(FAMILIAR, color=COLOURS[1], linewidth=1)
    by_limit.set(xlabel="limit: the least familiarity that is answered", ylabel="examples (%)")
    by_limit.set(ylim=(-2, 102))
    by_limit.legend(loc="best", framealpha=0.9, edgecolor="none")
    for axes in (trade, by_limit):
        axes.grid(alpha=0.3)
    return figure


def confusion_grid(
    matrices: Mapping[str, Int[np.ndarray, "true guessed"]], classes: Sequence[str]
) -> Figure:
    """A panel for each titled matrix. Each row shows the shares of one true class."""
    short = [name if len(name) <= 27 else f"{name[:13]}…{name[-13:]}" for name in classes]
    names = [literal(name) for name in short] if len(classes) <= _MOST_NAMES else []
    side, columns = min(1.7 + 0.18 * len(classes), 8), min(len(matrices), 4)
    digits = {"size": 6 if len(classes) > _FEW_CLASSES else 9, **_CENTRED}
    figure, panels = grid(len(matrices), columns=columns, size=(side, side + 0.3), margin=(2, 1.2))
    for number, (axes, (title, counts)) in enumerate(zip(panels, matrices.items(), strict=True)):
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for row, column in np.argwhere(shares >= 0.5) if len(classes) <= _MOST_NUMBERED else ():
            share = shares[row, column]
            axes.text(column, row, f"{share:.0f}", color="w" if share > 60 else "k", **digits)
        axes.set_title(literal(title), size=9)
        across = names if number >= len(matrices) - columns else []
        down = names if number % columns == 0 else []
        axes.set_xticks(range(len(across)), across, rotation=90, size=8)
        axes.set_yticks(range(len(down)), down, size=8)
    figure.colorbar(image, ax=panels, label="share of the true class (%)", shrink=0.5)
    figure.supxlabel("closest class")
    figure.supylabel("true class")
    return figure


def confusion_matrices(sweep: Sweep) -> Figure:
    """A matrix for each condition."""
    matrices = {}
    for cell in sweep.cells:
        condition = ", ".join(f"{name} {text}" for name, text in cell.stated().items())
        matrices[f"{condition}\n{cell.right.mean():.1%} right"] = sweep.confusion(cell)
    return confusion_grid(matrices, sweep.classes)


def save_sweep(sweep: Sweep, folder: PathLike, *, overwrite: bool = False) -> list[str]:
    """Writes `SWEEP_FILES` into a folder, the last only for untaught classes, and names them."""
    draws = [accuracy_figure, confusion_matrices, *[rejection_figure] * bool(sweep.untaught)]
    table, *pictures = paths = [Path(folder, name) for name in SWEEP_FILES[: len(draws) + 1]]
    if not overwrite:
        for path in paths:
            refuse_existing(path)
    with write_text(table, overwrite=True) as out:
        write_csv(out, sweep.rows())
    for draw, path in zip(draws, pictures, strict=True):
        save_figure(draw(sweep), path, overwrite=True)
    return [path.name for path in paths]
