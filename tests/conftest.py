import signal

import matplotlib
from hypothesis import settings

matplotlib.use("Agg")
# A shell starts a background job with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The same examples every time, and no deadline, since the first example may have to compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
