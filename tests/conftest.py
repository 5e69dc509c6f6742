import matplotlib
from hypothesis import settings

matplotlib.use("Agg")
# The same examples every time, and no deadline, since the first example may have to compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
