"""One command run by several processes, which share its members. Only the first prints or writes results."""

import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

lazy import jax

from ctlmeta.errors import InputError
from ctlmeta_cli.printing import print_error

_SILENCE = 30  # seconds without a heartbeat, after which a process counts as lost


@contextmanager
def joined(coordinator: str | None, processes: int | None, process: int | None) -> Iterator[None]:
    if (coordinator, processes, process) == (None, None, None):
        yield
        return
    settings = _settings(coordinator, processes, process)
    # That service would catch the signal with which a scheduler stops a job.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(**settings, heartbeat_timeout_seconds=_SILENCE)
        _keep_results_apart(first=settings.get("process_id", int(os.environ.get("SLURM_PROCID", 0))) == 0)
        yield
    except InputError as error:
        _leave(str(error), 2)
    except jax.errors.JaxRuntimeError as error:
        _leave(f"Another process was lost or could not be reached, or a device failed: {str(error).splitlines()[0]}", 1)
    except Exception as error:
        traceback.print_exc()
        _leave(f"This process failed with {type(error).__name__}.", 1)


def _settings(coordinator: str | None, processes: int | None, process: int | None) -> dict[str, Any]:
    """Unless it is told the method, JAX asks cloud services which cluster this is."""
    if coordinator == "slurm" and (processes, process) == (None, None):
        if "SLURM_STEP_NODELIST" not in os.environ:
            raise InputError("--coordinator slurm needs the command to be started by srun.")
        return {"cluster_detection_method": "slurm", "local_device_ids": slurm_gpus(os.environ)}
    if not re.fullmatch(r".+:\d+", coordinator or "") or processes is None or process is None or process >= processes:
        raise InputError(
            "Give --coordinator slurm, or --coordinator HOST:PORT with --processes N and --process from 0 to N - 1."
        )
    return {
        "coordinator_address": coordinator,
        "coordinator_bind_address": coordinator,
        "num_processes": processes,
        "process_id": process,
        "cluster_detection_method": "deactivate",
    }


def slurm_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """This task's share of the GPUs that it sees. JAX would give it one, even if it is alone on its node."""
    if not (count := len(re.findall(r"[^,]+", environment.get("CUDA_VISIBLE_DEVICES", "")))):
        return None
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment.get("SLURM_STEP_TASKS_PER_NODE", "1"))
    tasks = [int(each) for each, times in runs for _ in range(int(times or 1))][int(environment.get("SLURM_NODEID", 0))]
    own = "SLURM_GPUS_PER_TASK" in environment or count < tasks
    return list(range(count) if own else range(int(environment["SLURM_LOCALID"]), count, tasks))


def _keep_results_apart(first: bool) -> None:
    """The library that links CPUs logs to standard output, so results get a descriptor of their own."""
    sys.stdout = open(os.dup(1) if first else os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _leave(message: str, status: int) -> NoReturn:
    """An orderly exit would wait for the other processes to finish."""
    print_error(message)
    os._exit(status)
