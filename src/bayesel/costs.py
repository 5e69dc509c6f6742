"""What things cost. These numbers trade time against time, and none of them changes a posterior.

The unit is the work of one entry of the moment matrix, as in `Target.work`. A comment names the benchmark
that set a number. The others are judgements, to which the timings are not sensitive.
"""

# One call of a Python function.
PYTHON_CALL = 3000

# The search for modes: the lines through one mode, and the whole search.
SCAN_WORK = 3e6
SEARCH_WORK, SEARCH_EVALUATIONS = 3e7, (1000, 60_000)
# Above this work, few random points are tried in search of the support.
DEAR_WORK = 100_000
# One step of a warm-up, which then lasts some tenths of a second between looks at Ctrl-C.
WARMUP_STEP_WORK = 50_000_000
# The importance sample of `evidence`.
EVIDENCE_WORK = 2e10

# Step functions: mapping their jumps, visiting every corner, and visiting those near a point.
JUMP_MAPPING_WORK = 5e8
EVERY_CORNER_WORK, NEARBY_CORNER_WORK = 1e8, 1e7
# Below this work, a random search over steps uses a larger population.
CHEAP_SEARCH_WORK = 500

# Evaluations for an independent draw, by which the default sampler is chosen (hard_posteriors.py).
NUTS_EVALUATIONS = 6.0
NUTS_EVALUATIONS_FOR_A_PARAMETER, MOST_NUTS_EVALUATIONS = 3.0, 25.0  # when gradients are differences
RANDOM_WALK_EVALUATIONS_FOR_A_PARAMETER = 10
UNRELIABLE_NUTS_EVALUATIONS = 100.0  # between modes, at a cliff, or where a mixture can fit any shape
# Gradients for each draw of NUTS or HMC, in judging whether to compile a user's function.
GRADIENTS_FOR_A_DRAW = 8
