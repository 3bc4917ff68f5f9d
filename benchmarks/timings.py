"""Every command and estimator method, first and later, on tables of several shapes; and memory at scale."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import workloads
from harness import show, studies

from ctlmeta import open_study
from ctlmeta.data.output.csv_output import write_csv
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta.data.study import study_text

COMMAND = str(Path(sys.executable).with_name("ctlmeta"))


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


@contextmanager
def study_folder(table, study):
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "data.csv"), table)
        Path(folder, "study.toml").write_text(study_text(study))
        yield folder


def command_seconds(line, folder, program=COMMAND):
    """The folder holds the compilation cache too."""
    given = {"cwd": folder, "env": os.environ | {"CTLMETA_CACHE": folder}, "capture_output": True, "check": True}
    return seconds(subprocess.run, [os.path.abspath(program), *line.split()], **given)


def in_new_process(function, *arguments):
    """So that nothing is compiled yet, and the peak memory is this function's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def first_and_later(time_once):
    return f"{time_once():.2f} / {time_once():.2f}"


def large_fit(rows, predictors, contexts):
    table, study, _ = simulate_cohort(rows, predictors=predictors, contexts=contexts)
    fit = open_study("ctl", table, study).fit
    times = {"first, s": seconds(fit), "warm, s": seconds(fit)}
    return times | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def scale(options):
    shapes = [(100_000, 20, 20), (300_000, 20, 20), (1_000_000, 20, 20), (427, 40_000, 10)]
    rows = {"{:,} × ({:,} + {})".format(*shape): in_new_process(large_fit, *shape) for shape in shapes}
    show(options, "Speed and memory at scale", pd.DataFrame(rows).T, 1)


def method_times(method, shape):
    calls = workloads.calls(method, shape)
    return {name: first_and_later(lambda call=call: seconds(call)) for name, call in calls}


def command_times(method, shape):
    with study_folder(*workloads.TABLES[method][shape]()) as folder:
        lines = workloads.command_lines(method, shape).items()
        return {f"ctlmeta {name}": f"{command_seconds(line, folder):.1f}" for name, line in lines}


def sweep(options):
    for method, shapes in workloads.TABLES.items():
        columns = {each: in_new_process(method_times, method, each) | command_times(method, each) for each in shapes}
        show(options, f"Timings, {method}", pd.DataFrame(columns))


def real_studies(options):
    rows = {}
    for method in ("zeroshot", "ctl"):
        for folder, _, model, table, targets in studies(options, method):
            times = [seconds(model.fit, table, targets) for _ in range(2)]
            rows[method, folder.name] = {"rows": f"{len(table):,}", "columns": f"{len(model.input_columns_):,}"}
            rows[method, folder.name] |= {"first, s": times[0], "warm, s": times[1]}
    show(options, "Fits to real studies", pd.DataFrame(rows).T, 2)


PARTS = {"scale": scale, "sweep": sweep, "studies": real_studies}
