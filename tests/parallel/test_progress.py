import io
import re
import subprocess
import sys
import time

import pytest

from bayesel.parallel.progress import Progress


def lines_shown(monkeypatch, wanted, place, seconds_a_step, encoding="utf-8"):
    stream, clock = io.TextIOWrapper(io.BytesIO(), encoding, newline=""), [0.0]
    stream.isatty = lambda: place == "terminal"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setattr(time, "monotonic", lambda: clock[0])
        patch.setitem(sys.modules, "ipykernel", None)
        if place != "notebook":
            del sys.modules["ipykernel"]
        with Progress(wanted) as progress:
            for step in [("Exploring", 5000), ("Warming up", 10, 2000), ("Sampling", 2000, 2000)]:
                clock[0] += seconds_a_step
                progress.show(*step)
    return stream.buffer.getvalue().decode(encoding).split("\r")[1:]


@pytest.mark.parametrize("place", ["terminal", "notebook", "file"])
@pytest.mark.parametrize("wanted", [True, False, None])
@pytest.mark.parametrize("seconds_a_step", [0.3, 3.0])
def test_progress_appears_when_asked_for_or_watched_for_long(monkeypatch, wanted, place, seconds_a_step):
    expected = (place != "file" and seconds_a_step > 2) if wanted is None else wanted
    assert len(lines_shown(monkeypatch, wanted, place, seconds_a_step)) == 3 * expected


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("place", ["terminal", "notebook", "file"])
def test_each_line_is_plain_text_that_covers_the_last(monkeypatch, place, encoding):
    first, second, last = lines_shown(monkeypatch, True, place, 1.0, encoding)
    assert re.match("Exploring .* 5,000 evaluations", first)
    assert re.match("Warming up .* 10 of 2,000", second)
    assert re.match("Sampling .* 2,000 of 2,000.*\n$", last)
    assert len(first) == len(second) == len(last.rstrip("\n"))
    assert "\x1b" not in first + second + last


def test_rich_is_not_loaded_until_a_bar_is_shown():
    program = (
        "import sys; from bayesel.parallel.progress import Progress; Progress(None).show('Sampling', 1, 1);"
        "sys.exit('rich' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
