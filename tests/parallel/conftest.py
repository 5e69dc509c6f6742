import joblib
import pytest
from joblib.externals.loky import get_reusable_executor


@pytest.fixture(scope="package", autouse=True)
def _stop_workers():
    yield
    get_reusable_executor().shutdown()


@pytest.fixture
def processes():
    """Return a function giving a context in which joblib has two worker processes."""
    return lambda: joblib.parallel_config(backend="loky", n_jobs=2)
