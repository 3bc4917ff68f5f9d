"""Most of the suite's time is compilation, so its processes share one cache, which lasts for the run."""

import os
import tempfile

import pytest

if "PYTEST_XDIST_WORKER" not in os.environ:
    CACHE = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    os.environ["CTLMETA_CACHE"] = CACHE.name
    # Linear algebra on small arrays gains nothing from threads, and the workers would fight over cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share a GPU, if there is one
    # Whole fits under `jit` run once or twice, so optimising them costs more than it saves. Members keep their own.
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("CTLMETA_ALL_CHECKS"):
        pytest.skip("slow; CTLMETA_ALL_CHECKS=1 runs it")
