"""Figures that describe draws. `bayesel.diagnostics` lists the public ones."""
