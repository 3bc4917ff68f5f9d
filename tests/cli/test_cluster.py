"""Real processes on loopback, and several devices in one process."""

import json
import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

from ctlmeta import load, open_study
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta_cli.cluster import slurm_gpus
from ctlmeta_cli.main import app

COHORT = simulate_cohort()
TRAIN = "train ctl ../data.csv --target y --predictors x* --context clinical=c* -o model.ctlm --json --device cpu"
COMMAND = "from ctlmeta_cli.main import main; main()"
# Dies without a goodbye once the first members are done, as when its machine is reset.
DYING = """
import os
from ctlmeta.core import members
run = members.run
members.run = lambda *given, **options: (run(*given, **options), os._exit(9))
"""


@pytest.fixture
def start(tmp_path):
    COHORT.table.to_csv(tmp_path / "data.csv", index=False)
    started = []

    def start(flags, before="", **environment):
        (folder := tmp_path / str(len(started))).mkdir()
        line = [sys.executable, "-c", before + COMMAND, *f"{TRAIN} {flags}".split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(line, cwd=folder, env=os.environ | environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def flags(port, number):
    return f"--coordinator 127.0.0.1:{port} --processes 2 --process {number}"


@pytest.mark.slow
def test_two_processes_of_two_devices_give_one_devices_model_and_the_first_writes_it(start, port, tmp_path):
    processes = [start(flags(port, number), JAX_NUM_CPU_DEVICES="2") for number in range(2)]
    (first, errors), (second, _) = (process.communicate(timeout=120) for process in processes)
    assert [process.returncode for process in processes] == [0, 0], errors
    assert (json.loads(first)["rows"], second) == (400, "")
    assert not list((tmp_path / "1").iterdir())
    with jax.default_device(jax.devices()[0]):
        shared, alone = load(tmp_path / "0/model.ctlm"), open_study("ctl", COHORT.table, COHORT.study).fit()
    np.testing.assert_allclose(shared.coefficients(COHORT.table), alone.coefficients(COHORT.table), atol=2e-3)


@pytest.mark.slow
def test_a_lost_process_ends_the_run_with_an_error(start, port, tmp_path):
    first, _ = start(flags(port, 0)), start(flags(port, 1), DYING)
    assert "Another process was lost" in first.communicate(timeout=120)[1]
    assert first.returncode == 1
    assert not (tmp_path / "0/model.ctlm").exists()


def test_slurm_links_processes_which_must_agree_on_the_seed(start, port):
    slurm = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2", "SLURM_LOCALID": "0"}
    slurm |= {"JAX_COORDINATOR_PORT": str(port), "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    first, _ = (start(f"--coordinator slurm --seed {n}", SLURM_PROCID=str(n), **slurm) for n in range(2))
    assert "same data, settings and seed" in first.communicate(timeout=120)[1]
    assert first.returncode == 2


@pytest.mark.parametrize("given", ["--processes 2", "--coordinator nowhere --processes 2 --process 0", flags(1, 2)])
def test_incomplete_flags_are_refused_before_anything_is_contacted(given):
    result = CliRunner().invoke(app, f"{TRAIN} {given}".split())
    assert result.exit_code == 2
    assert "--coordinator HOST:PORT" in result.stderr


@pytest.mark.parametrize(
    ("seen", "tasks", "node", "place", "expected"),
    [
        ("0,1,2,3", "1(x2)", 1, 0, [0, 1, 2, 3]),
        ("4,5,6,7", "1,2(x3)", 2, 1, [1, 3]),
        ("3", "4", 0, 2, [0]),
        ("", "1", 0, 0, None),
    ],
)
def test_slurm_tasks_share_out_all_the_gpus_of_their_node(seen, tasks, node, place, expected):
    given = {"CUDA_VISIBLE_DEVICES": seen, "SLURM_STEP_TASKS_PER_NODE": tasks}
    assert slurm_gpus(given | {"SLURM_NODEID": str(node), "SLURM_LOCALID": str(place)}) == expected
