"""A data frame whose labels and cells stay plain text in LaTeX, HTML, Excel and CSV."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import pandas as pd

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "\n": " ",
}
# What a spreadsheet takes for the start of a formula, and a cell of numbers that it may keep.
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = r"-?(?:[\d.]+(?:e[-+]?\d+)?|inf|nan)"
_NUMBERS = re.compile(rf"{_NUMBER}(?: \({_NUMBER}\)| \[{_NUMBER}, {_NUMBER}\])?")


def spreadsheet_text(value: Any) -> Any:
    """Return text with an apostrophe before it if it would be a formula, and anything else unchanged."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBERS.fullmatch(value)
    return "'" + value if is_formula else value


def latex_text(value: Any) -> Any:
    """Return text that LaTeX prints as it is, and anything else unchanged."""
    if not isinstance(value, str):
        return value
    text = re.sub("-(?=-)", "-{}", value.translate(str.maketrans(_LATEX)))
    # The command that ends the row before would take a bracket or a star as its own.
    return "{}" + text if text.lstrip().startswith(("[", "*")) else text


class TextFrame(pd.DataFrame):
    """By itself pandas would let a name be read as LaTeX, or as a spreadsheet's formula."""

    @property
    def _constructor(self) -> type["TextFrame"]:
        return TextFrame

    def __repr__(self) -> str:
        return self.to_string()

    def _repr_html_(self) -> str:
        # The classes stop a notebook from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.to_html()}</div>'

    def to_latex(self, *arguments: Any, escape: bool | None = None, **options: Any) -> Any:
        """Write the table as pandas does, with names escaped unless ``escape`` is False."""
        plain = pd.DataFrame(self) if escape is False else self._escaped(latex_text, options)
        return plain.to_latex(*arguments, escape=False, **options)

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        """Write the table as pandas does, with an apostrophe before any name that starts like a formula."""
        return self._escaped(spreadsheet_text, options).to_csv(*arguments, **options)

    def _escaped(self, escape: Callable[[Any], Any], options: dict[str, Any]) -> pd.DataFrame:
        """Return a plain frame, and change any ``columns`` among the options to match it."""
        if options.get("columns") is not None:
            options["columns"] = [escape(column) for column in options["columns"]]
        plain = pd.DataFrame(self).map(escape).rename(index=escape, columns=escape)
        return plain.rename_axis(index=escape, columns=escape)

    def to_excel(self, excel_writer: Any, *, sheet_name: str = "Sheet1", **options: Any) -> None:
        """Write the table as pandas does, with no name taken for a formula."""
        names = ("engine", "engine_kwargs", "storage_options")
        settings = {name: options.pop(name) for name in names if name in options}
        is_open = isinstance(excel_writer, pd.ExcelWriter)
        with nullcontext(excel_writer) if is_open else pd.ExcelWriter(excel_writer, **settings) as writer:
            if writer.engine == "xlsxwriter":
                sheet = writer.sheets.get(sheet_name) or writer.book.add_worksheet(sheet_name)
                sheet.add_write_handler(str, self._write_own_text())
            pd.DataFrame(self).to_excel(writer, sheet_name=sheet_name, **options)
            if writer.engine == "openpyxl":
                texts = self._texts()
                for cell in (cell for row in writer.sheets[sheet_name].iter_rows() for cell in row):
                    if cell.value in texts:
                        cell.data_type = "s"

    def _texts(self) -> set[str]:
        labels = [*self.index.to_frame().to_numpy().flat, *self.columns.to_frame().to_numpy().flat]
        values = [*labels, *self.index.names, *self.columns.names, *self.to_numpy().flat]
        return {value for value in values if isinstance(value, str) and value}

    def _write_own_text(self) -> Any:
        """Return a handler for XlsxWriter, in which None leaves any other text to the usual rules."""
        texts = self._texts()
        return lambda sheet, row, column, text, *style: (
            sheet.write_string(row, column, text, *style) if text in texts else None
        )
