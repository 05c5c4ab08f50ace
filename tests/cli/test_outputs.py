import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_smooth as bs
from bayes_smooth.cli.demo import PICTURE
from bayes_smooth.cli.main import run

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links and a POSIX shell")
# Neither the data nor the formula is looked at before a refusal, so this one's mistake goes unseen.
UNREAD = "y~s(absent)"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.linspace(0, 1, 60)
    frame = pd.DataFrame({"x": x, "y": np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.3, 60)})
    frame.to_csv("data.csv", index=False)
    bs.fit("y ~ s(x)", frame, method="reml").save("m.bsm")
    Path("parts").mkdir()
    frame.to_parquet("parts/0.parquet")
    frame.to_parquet("outside.parquet")
    Path("locked.png").touch(0o444)
    Path("log").touch()
    os.link("data.csv", "hard")
    links = {"soft": "data.csv", "here": ".", "dangling": "new", "parts/1.parquet": "../outside.parquet"}
    for name, target in links.items():
        Path(name).symlink_to(target)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def shell(words, before=""):
    line = f"{before} {shlex.quote(sys.executable)} -m bayes_smooth {words}"
    return subprocess.run(line, shell=True, capture_output=True, text=True)


@pytest.mark.parametrize(
    "words, message",
    [
        (f"fit data.csv {UNREAD} --save new --report new", "Both --save and --report"),
        (f"fit data.csv {UNREAD} --save new --report here/parts/../new", "Both --save and --report"),
        (f"fit data.csv {UNREAD} --save new --report dangling", "Both --save and --report"),
        (f"fit data.csv {UNREAD} --save m.bsm --report ./m.bsm", "Both --save and --report"),
        (f"compare data.csv {UNREAD} --plot a.png --report A.PNG", "Both --plot and --report"),
        (f"demo --report {PICTURE}", "Both the picture and --report"),
        (f"fit data.csv {UNREAD} --save soft", "is the data"),
        (f"fit soft {UNREAD} --report hard", "is the data"),
        (f"fit parts {UNREAD} --save parts/0.parquet", "is part of the data"),
        (f"fit parts {UNREAD} --save outside.parquet", "is part of the data"),
        (f"fit parts {UNREAD} --save here/parts/new", "inside the data's folder"),
        (f"fit data.csv {UNREAD} --save new --plot locked.png", "read-only"),
        (f"fit data.csv {UNREAD} --save=", "empty path"),
        (f"fit data.csv {UNREAD} --report parts", "Name a file"),
        ("demo --report absent/page.html", "folder that exists"),
    ],
)
def test_an_output_is_refused_before_any_work(words, message, capsys):
    before = contents()
    assert run(words.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out and contents() == before


@pytest.mark.parametrize(
    "words, message",
    [
        ("fit - y~x --save hard < data.csv", "is the data"),
        ("fit - y~x <&-", "Standard input is closed"),
        ("fit data.csv y~x --report log > log", "Both standard output and --report"),
        ("predict m.bsm data.csv >> data.csv", "goes to the data"),
        ("predict m.bsm data.csv >> m.bsm", "goes to the model"),
        ("predict m.bsm parts >> parts/0.parquet", "goes to part of the data"),
        ("fit data.csv y~x --save new >&-", "Standard output is closed"),
    ],
)
def test_a_redirection_is_refused_before_any_work(words, message):
    before, done = contents(), shell(words)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1
    assert contents() == before


@pytest.mark.parametrize("words", ["fit data.csv y~x", "predict m.bsm data.csv", "--help", "--version"])
def test_a_full_standard_output_gives_one_message(words):
    done = shell(f"{words} > log", before="ulimit -f 0;")
    assert done.returncode == 2
    assert done.stderr == "error: Standard output cannot be written: File too large. Send it elsewhere.\n"


def test_an_unbuffered_output_that_is_cut_short_is_an_error():
    assert shell("predict m.bsm data.csv > log", before="ulimit -f 1; PYTHONUNBUFFERED=1").returncode == 2


@pytest.mark.parametrize("redirection", ["2>&-", "2< log"])
def test_messages_that_cannot_be_written_leave_the_results_alone(redirection):
    done = shell(f"fit data.csv y~x --save new {redirection}")
    assert (done.returncode, done.stdout) == (0, f"{bs.fit('y~x', pd.read_csv('data.csv')).summary()}\n")
    assert bs.load("new").n == 60
