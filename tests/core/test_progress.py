import io
import sys
import threading
from functools import cached_property

import pytest

from bayes_smooth.core.progress import shows_progress, working


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.written:
            self.written.notify_all()
            return super().write(text)

    def shows(self, text):
        with self.written:
            return self.written.wait_for(lambda: text in self.getvalue(), 30)


def test_a_long_call_shows_its_name_then_its_count_and_leaves_a_clean_line(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())

    @shows_progress
    class Public:
        def quick(self):
            return 1

        @cached_property
        def slow(self):
            assert terminal.shows("Working on slow: 00:0")
            with working("Sampling", "draws", 10) as task:
                task.done = 3
                assert terminal.shows("3/10")
            raise KeyboardInterrupt

    assert Public().quick() == 1 and not terminal.getvalue()
    with pytest.raises(KeyboardInterrupt):
        _ = Public().slow
    *_, last, blank = filter(None, terminal.getvalue().split("\r"))
    assert blank == " " * len(last.rstrip())


@pytest.mark.parametrize("stream", [None, io.StringIO()])
def test_nothing_is_started_away_from_a_terminal(monkeypatch, stream):
    monkeypatch.setattr(sys, "stderr", stream)
    before = set(threading.enumerate())
    assert shows_progress(lambda: set(threading.enumerate()))() <= before
