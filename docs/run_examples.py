"""Runs the manual's examples. The tests use it to check them, and this brings output and figures up to date:

    python docs/run_examples.py [PAGE.md ...]

A ``text`` block straight after a ``python`` block is its output. A figure that an example saves replaces
the one of that name in docs/images. A comment ``# Warns: `` and some words declares a `FitWarning`.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

from matplotlib import pyplot

from bayesel import FitWarning

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?", re.MULTILINE | re.DOTALL
)


def run_example(code, label, namespace):
    """Return what the code prints, if its warnings are those that it declares."""
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        exec(compile(code, label, "exec"), namespace)
    pyplot.close("all")
    texts = [str(warning.message) for warning in caught if warning.category is FitWarning]
    declared = re.findall(r"# Warns: (.*)", code)
    for text in texts:
        assert any(words in text for words in declared), f"{label} warns: {text}"
    for words in declared:
        assert any(words in text for text in texts), f"{label} does not warn: {words}"
    return re.sub(r" +$", "", printed.getvalue(), flags=re.MULTILINE)


def run_page(page):
    """Yield each example's match in the page's text, and what it prints now."""
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(EXAMPLE.finditer(page.read_text(encoding="utf-8")), 1):
        yield example, run_example(example["code"], f"{page.name}, example {number}", namespace)


def refresh(page):
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example, printed in reversed(list(run_page(page))):
            if example["output"] is not None:
                text = text[: example.start("output")] + printed + text[example.end("output") :]
        for figure in Path(folder).glob("*.png"):
            if f"images/{figure.name}" in text:
                shutil.copy(figure, DOCS / "images")
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
