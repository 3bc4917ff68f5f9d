"""Speed with default settings. Writes the timings of docs/benchmarks.md; run nothing else meanwhile."""

import os

# A first fit must really compile, and a command keep its bytecode as an installed one does.
for name in ("CTLMETA_CACHE", "JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)

import accelerator  # noqa: E402
import benefit  # noqa: E402
import harness  # noqa: E402
import jax  # noqa: E402
import races  # noqa: E402
import timings  # noqa: E402

if __name__ == "__main__":
    # Several parts run in processes of their own, which need an accelerator's memory too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
    harness.main(__doc__, timings.PARTS | races.PARTS | {"benefit": benefit.race, "accelerator": accelerator.table})
