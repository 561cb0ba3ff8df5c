"""matplotlib's figures as images. With no display it draws in memory by itself, so only `show` needs replacing."""

from __future__ import annotations

import functools
import io
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from .frames import IMAGE_BYTES, MOST_IMAGES

_PYPLOT = "matplotlib.pyplot"
_LONGEST_SIDE = 2000  # pixels


class Figures:
    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._images: list[bytes] = []
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == _PYPLOT else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(pyplot: Any) -> None:
            execute(pyplot)
            pyplot.show = functools.wraps(pyplot.show)(lambda *_, **__: self.show_all())
            pyplot.Figure.show = lambda figure, *_, **__: self._show(figure)

        spec.loader.exec_module = execute_and_adapt
        return spec  # type: ignore[no-any-return]

    def show_all(self) -> None:
        """Each figure is closed once it is shown, as in a notebook, so that the next plot starts a new one."""
        try:
            for manager in sorted(_open_figures(), key=lambda manager: manager.num):
                self._show(manager.canvas.figure)
        finally:
            self.discard()

    def show_value(self, value: Any) -> None:
        is_figure = isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))
        if is_figure and not any(manager.canvas.figure is value for manager in _open_figures()):
            self._show(value)

    def discard(self) -> None:
        if _open_figures():
            sys.modules[_PYPLOT].close("all")

    def take(self) -> list[bytes]:
        images, self._images = self._images, []
        return images

    def _show(self, figure: Any) -> None:
        try:
            if len(self._images) >= MOST_IMAGES:
                self._notice(f"Only the first {MOST_IMAGES} figures are given. Write the others with savefig.")
            elif figure.get_children()[1:]:  # more than its background
                self._images.append(_drawn(figure))
        finally:
            if _PYPLOT in sys.modules:
                sys.modules[_PYPLOT].close(figure)


def _open_figures() -> list[Any]:
    registry = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
    return list(registry.get_all_fig_managers()) if registry and _PYPLOT in sys.modules else []


def _drawn(figure: Any) -> bytes:
    dpi = min(figure.dpi, _LONGEST_SIDE / max(figure.get_size_inches()))
    while True:
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")  # tight, to keep a legend that lies outside
        image = file.getvalue()
        longest = max(int.from_bytes(image[at : at + 4], "big") for at in (16, 20))
        if len(image) <= IMAGE_BYTES and longest <= _LONGEST_SIDE:
            return image
        dpi *= min(0.95 * _LONGEST_SIDE / longest, 0.7 if len(image) > IMAGE_BYTES else 1)
