"""The sampler that ``--sampler`` names."""

from dataclasses import fields
from typing import Any

from bayesel.arguments import one_of
from bayesel.cli.calls import parse_call
from bayesel.samplers.base import Sampler
from bayesel.samplers.hmc import HMC
from bayesel.samplers.independence import Independence
from bayesel.samplers.nuts import NUTS
from bayesel.samplers.random_walk import AdaptiveMetropolis, RandomWalk, RobustAdaptiveMetropolis

_TUNED: dict[str, Any] = {
    "nuts": NUTS,
    "hmc": HMC,
    "random-walk": RandomWalk,
    "adaptive-metropolis": AdaptiveMetropolis,
    "robust-adaptive-metropolis": RobustAdaptiveMetropolis,
}
_EXAMPLE = "hmc(step_size=0.1, steps=20)"


def sampler_from(text: str | None, proposal: str | None) -> Sampler | None:
    """Return the sampler with its settings, or None to have one chosen."""
    call = parse_call("auto" if text is None else text, _EXAMPLE)
    name = one_of("--sampler", call.name.replace("_", "-"), ["auto", *_TUNED, "independence"])
    settings = [field.name for field in fields(_TUNED[name])] if name in _TUNED else []
    if call.values or not call.keywords.keys() <= set(settings):
        takes = f"these settings, by name: {', '.join(settings)}" if settings else "no settings"
        raise ValueError(f"--sampler {name} takes {takes}")
    if (name == "independence") != (proposal is not None):
        raise ValueError("--sampler independence and --proposal go together, as in --proposal 't(3, 0, 2)'")
    if proposal is not None:
        from bayesel.cli.distributions import distribution

        return Independence(distribution(proposal, bare="standard"))
    return _TUNED[name](**call.keywords) if name in _TUNED else None
