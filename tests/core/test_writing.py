import io
import os
import pickle
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import bayes_smooth as bs

resource = pytest.importorskip("resource")

WRITERS = {
    "model": lambda fit, path: fit.save(path),
    "report": lambda fit, path: fit.report(path, compare=False),
    "plot": lambda fit, path: fit.plot().savefig(path, format="png"),
    "residuals": lambda fit, path: fit.check().plot().savefig(path, format="svg"),
    "comparison": lambda fit, path: bs.compare(fit, methods=["reml", "gcv"]).plot().savefig(path, format="pdf"),
}
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.linspace(0, 1, 40)
    yield bs.smooth(x, np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.3, 40), method="reml")
    pyplot.close("all")


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@each_writer
def test_a_failed_write_leaves_the_old_file_and_no_other(fit, write):
    write(fit, "old")
    before = Path("old").read_bytes()
    # The write fails at its start, or only as the last bytes leave the buffer.
    for name, size in (("old", 10), ("new", len(before) - 500)):
        with pytest.raises(bs.SmoothError, match="too large"), files_limited_to(size):
            write(fit, name)
        assert Path("old").read_bytes() == before and os.listdir() == ["old"]


@each_writer
def test_a_read_only_file_is_kept(fit, write):
    Path("old").write_text("kept")
    Path("old").chmod(0o444)
    Path("link").symlink_to("old")
    for name in ("old", "link"):
        with pytest.raises(bs.SmoothError, match="read-only"):
            write(fit, name)
    assert Path("old").read_text() == "kept" and sorted(os.listdir()) == ["link", "old"]


@pytest.mark.parametrize("name", ["", ".", "new/", "absent/new", "loop", "pipe", "pipe/new", "n" * 300])
def test_a_path_that_cannot_be_written_is_refused_before_the_page_is_made(fit, name, monkeypatch):
    Path("loop").symlink_to("loop")
    os.mkfifo("pipe")
    monkeypatch.setattr(bs.Fit, "tests", lambda _: pytest.fail("The work began."))
    with pytest.raises(bs.SmoothError, match="cannot be"):
        fit.report(name)
    assert sorted(os.listdir()) == ["loop", "pipe"]


def test_a_picture_that_cannot_be_drawn_leaves_the_old_one(fit):
    Path("old.svg").write_text("kept")
    (figure := fit.plot()).text(0, 0, r"$\unknown$")
    with pytest.raises(ValueError, match="unknown"):
        figure.savefig("old.svg")
    assert Path("old.svg").read_text() == "kept" and os.listdir() == ["old.svg"]


def test_a_figure_is_saved_as_matplotlib_saves_it(fit):
    figure = pickle.loads(pickle.dumps(fit.plot()))
    figure.savefig("bare", dpi=20)
    figure.savefig(Path("upper.PDF"))
    figure.savefig("other.png", format="svg")
    figure.savefig(stream := io.BytesIO(), dpi=20)
    starts = {path.name: path.read_bytes()[:4] for path in Path().iterdir()}
    assert starts == {"bare.png": b"\x89PNG", "upper.PDF": b"%PDF", "other.png": b"<?xm"}
    assert pyplot.imread("bare.png").shape == pyplot.imread(io.BytesIO(stream.getvalue())).shape == (90, 140, 4)
