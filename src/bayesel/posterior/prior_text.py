"""How a SciPy distribution is written in a summary. The command line reads the same text back."""


def distribution_text(family: str, shapes: list[float], location: float, scale: float) -> str:
    """Return SciPy's name and parameters, except where a reader would take them to mean something else."""
    if family == "uniform":
        return f"uniform({location:.12g}, {location + scale:.12g})"
    if family == "truncnorm":
        lower, upper = (location + scale * end for end in shapes)
        return f"normal({location:.6g}, {scale:.6g}, lower={lower:.12g}, upper={upper:.12g})"
    shown = shapes if shapes and (location, scale) == (0, 1) else [*shapes, location, scale]
    return f"{'normal' if family == 'norm' else family}({', '.join(f'{value:.6g}' for value in shown)})"
