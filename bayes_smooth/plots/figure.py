"""The figure that a plot makes when it is given none. Importing this module loads Matplotlib."""

import io
import os
from typing import Any

from matplotlib.figure import Figure

from bayes_smooth.core.writing import check_writable, replacing


class AtomicFigure(Figure):
    """A Matplotlib figure whose `savefig` writes a named file whole or not at all."""

    def savefig(self, fname: Any, *, format: str | None = None, **options: Any) -> None:
        is_named = isinstance(fname, str | os.PathLike)
        if is_named and not (format := format or os.path.splitext(fname)[1][1:].lower()):
            format = self.canvas.get_default_filetype()
            fname = f"{os.fspath(fname).rstrip('.')}.{format}"
        # PGF puts its images in further files, which it names after the first.
        if not is_named or format == "pgf":
            super().savefig(fname, format=format, **options)
            return
        check_writable(fname)
        # Drawing is slow, and a process that is killed meanwhile must leave no draft on the disk.
        super().savefig(picture := io.BytesIO(), format=format, **options)
        with replacing(fname) as file:
            file.write(picture.getvalue())
