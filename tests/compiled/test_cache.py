import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bayesel as bel

# One function of each kind that is kept on disk: an entry, and a routine.
SCRIPT = """
import numpy as np
from bayesel.compiled.callback import callback
from bayesel.likelihood.matrix import transposed
callback(lambda: print(transposed(np.eye(3)).sum()), [], np.zeros(1, np.int64), 1)()
"""


def run(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_truncated_file_is_compiled_afresh_and_mended(pattern, tmp_path):
    assert "compiling" in run("-c", SCRIPT, NUMBA_CACHE_DIR=str(tmp_path)).stderr
    files = list(tmp_path.rglob(pattern))
    assert len(files) == 2
    for file, share in zip(files, (0, 0.5), strict=True):
        os.truncate(file, int(share * file.stat().st_size))
    afresh, mended = (run("-c", SCRIPT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (afresh.stdout, "compiling" in afresh.stderr) == ("3.0\n", True)
    assert (mended.stdout, mended.stderr) == ("3.0\n", "")


def test_disabling_the_compiler_is_named_as_the_cause():
    ended = run("-m", "bayesel", "fit", "example:cars", "dist ~ speed", NUMBA_DISABLE_JIT="1")
    assert ended.returncode == 2
    assert ended.stderr.startswith("Error: bayesel cannot run while NUMBA_DISABLE_JIT is set")


def test_only_the_compiled_package_uses_numbas_private_parts():
    private = re.compile(r"(from|import) (llvmlite|numba\.(?!extending\b))|\bintrinsic\b|get_call_template")
    files = Path(bel.__file__).parent.rglob("*.py")
    assert {path.parent.name for path in files if private.search(path.read_text())} == {"compiled"}
