"""Bridges to other libraries and to R's elhmc. Each module imports its library, so none is loaded here."""
