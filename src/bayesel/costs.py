"""What things cost. These numbers trade time against time, and none of them changes a posterior.

The unit is the work of one entry of the moment matrix, as in `Target.work`. A comment names the benchmark
that set a number. The others are judgements, to which the timings are not sensitive.
"""

# Any evaluation, however few entries it has, and one call of a Python function of all the rows.
WORK_IN_ANY_EVALUATION, PYTHON_CALL = 100, 3000
# A function of one row, for each row.
PYTHON_ROW, COMPILED_ROW = 500, 10
# Above this work, an evaluation takes milliseconds and its workspace megabytes.
LARGE_WORK = 1_000_000

# Compiling a user's function takes a second or two, and saves some microseconds a call.
ROW_CALLS_THAT_REPAY_COMPILING, DENSITY_CALLS_THAT_REPAY_COMPILING = 1_000_000, 200_000
PROFILE_EVALUATIONS_FOR_A_PARAMETER = 300  # what `estimate` expects to need
# Verifying the compiled function costs two passes of Python a point, so a large model is verified at one.
WORK_IN_VERIFYING, MOST_POINTS_VERIFIED = 10_000, 16
# A row's result takes far more memory on its own than in a matrix.
ROWS_AT_ONCE = 4096
# From this many entries, the solver reads a function's own result and not a copy.
ENTRIES_WORTH_LENDING = 2**19
# Running sums pay once a row is in more blocks than this.
OVERLAP_WORTH_RUNNING_SUMS = 3
# Thinning a chain to this length hardly changes an ESS that is near its limit, and saves most of the time.
AMPLE_CHAIN_LENGTH = 25_000

# The work from which BLAS starts threads of its own, NumPy frees the GIL, and a job repays another thread.
WORK_THAT_BLAS_SHARES, WORK_THAT_FREES_THE_GIL, WORK_WORTH_A_THREAD = 9000, 30_000, 100_000
# A shard's sweep must outlast handing it to a thread, and each shard has its own curvature to add up.
ENTRIES_IN_A_SHARD, BLOCKS_IN_A_SHARD, MOST_SHARDS = 1_000_000, 20, 16

# Work goes to other processes in pieces that are long beside the trip, which is timed once they have started.
USUAL_TRIP_SECONDS, TRIPS_TO_START = 0.05, 2
SHORTEST_REMOTE_SLICE_SECONDS, TRIPS_IN_A_SLICE, TRIPS_IN_A_BATCH = 1.5, 10, 4
REPLICATES_IN_A_JOB = 25  # of a proposal study
# Where results come only when a whole call ends, jobs go in waves, which may each start the workers afresh.
MOST_WAVES, FEWEST_IN_A_WAVE = 20, 16  # the second for each worker

# How often the chains hand control back, and how long a run lasts before it shows its progress.
SLICE_SECONDS, QUIET_SECONDS = 0.2, 2.0
# Checkpoints are this far apart, or so many times as long as one took to save, which keeps its cost to 2.5%.
CHECKPOINT_SECONDS, CHECKPOINT_PATIENCE = 1.0, 40
# On resuming, the saved draws are evaluated again until all are done or this time has passed.
CHECKPOINT_VERIFYING_SECONDS = 2.0

# The chord method pays from this many moments and this much work.
CHORD_MOMENTS, CHORD_WORK = 4, 4000

# A polynomial may stand in for a compiled likelihood from this work, and up to so many parameters.
APPROXIMATED_WORK, MOST_APPROXIMATED_PARAMETERS = 4000, 200

# From this work a regression's slopes come from matrix products, in chunks that stay in the cache.
MATRIX_SLOPES_WORK, CACHED_ENTRIES = 2000, 2**16

# The search for modes: the lines through one mode, and the whole search.
SCAN_WORK = 3e6
LINES_WORK = 6e5  # over the work of an evaluation, this is the most lines
STARTS_WORK = 4e4  # over the work of an evaluation, this is the number of starts for a cheap model
SEARCH_WORK, SEARCH_EVALUATIONS = 1e8, (1000, 150_000)
# From this work, few random starts and points are tried.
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
# Beyond these, a fitted sampler gives way to a local one: independent, autoregressive, and within Gibbs.
MOST_AUTOCORRELATION_TIME, MOST_STEPS, MOST_SWEEPS = 100.0, 200, 24
# With more independent proposals than this to a draw, autoregressive ones are tried.
JUMPS_WORTH_TUNING = 10
# Tempering from the prior: its evaluations for a particle, over d to the power 1.5, and its most work.
TEMPERING_EVALUATIONS, TEMPERING_WORK = 20, 5e8
# Gradients for each draw of NUTS or HMC, in judging whether to compile a user's function.
GRADIENTS_FOR_A_DRAW = 8
