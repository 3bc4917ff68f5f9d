"""What is compiled: that it lowers for accelerators, and that a later process neither traces nor loads JAX idly."""

import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

from ctlmeta import open_study
from ctlmeta.core import arrays, members, programs
from ctlmeta.data.simulation import simulate_cohort, simulate_network, simulate_trial
from ctlmeta.data.study import study_text

COHORT, TRIAL = simulate_cohort(), simulate_trial()
NETWORK = simulate_network()[0], {"variables": ["v*"], "context": {"clinical": ["c*"]}}
COMMAND = """
import atexit, sys
atexit.register(lambda: print(*{"jax", "flax", "optax", "sklearn", "matplotlib"} & set(sys.modules), file=sys.stderr))
from ctlmeta_cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("method", "simulated", "settings", "count"),
    [
        ("ctl", COHORT, {}, 2),
        ("ctl", COHORT, {"recipe": "paper"}, 1),
        ("zeroshot", TRIAL, {}, 2),
        ("network", NETWORK, {}, 2),
        ("network", NETWORK, {"recipe": "paper"}, 1),
    ],
)
def test_every_program_lowers_for_cuda_and_tpu_and_agrees_with_numpy(method, simulated, settings, count, monkeypatch):
    compiled, lowered = members.compiled, {}

    def exporting(function, structure, mesh, tree, shapes, long):
        if function not in lowered:
            export = jax.export.export(jax.jit(lambda *both: function(*both, structure)), platforms=["cuda", "tpu"])
            lowered[function] = export(*tree.unflatten([jax.ShapeDtypeStruct(s.shape, s.dtype) for s in shapes]))
        return compiled(function, structure, mesh, tree, shapes, long)

    monkeypatch.setattr(members, "compiled", exporting)
    opened = open_study(method, simulated[0], simulated[1] | settings)
    with jax.default_device(jax.devices()[0]):
        found = opened.fit().predict_table(simulated[0]).select_dtypes("number")
    assert len(lowered) >= count
    assert not [each for each in lowered.values() if "lapack" in each.mlir_module()]
    on_numpy = opened.fit().predict_table(simulated[0])[found.columns]
    # Training enlarges rounding, and an interval's end rests on single held-out rows.
    assert ((found - on_numpy).abs().mean() <= 0.03 * on_numpy.std()).all()


def test_factorisations_are_batched_except_on_a_cpu():
    def loops(platform):
        export = jax.export.export(jax.jit(jax.vmap(arrays.inverse_root)), platforms=[platform])
        return "while" in export(np.ones((5, 3, 3), np.float32)).mlir_module()

    assert [loops(each) for each in ("cpu", "cuda", "tpu")] == [True, False, False]


def test_a_kept_program_is_compiled_again_only_if_it_is_damaged_or_others_could_write_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CTLMETA_CACHE", str(tmp_path))
    x, compiled = np.arange(3, dtype=np.float32), []

    def compile():
        compiled.append(jax.jit(lambda x: 2 * x).lower(x).compile())
        return compiled[-1]

    def compilations(name="double"):
        assert programs.kept(name, jax.devices()[:1], compile)(x).tolist() == [0, 2, 4]
        return len(compiled)

    assert (compilations(), compilations()) == (1, 1)
    (entry,) = tmp_path.glob("compiled/*")
    entry.write_bytes(entry.read_bytes()[:-10])
    assert (compilations(), compilations(), compilations("other")) == (2, 2, 3)
    entry.parent.chmod(0o777)
    assert compilations() == 4


@pytest.mark.parametrize(("method", "simulated", "needed"), [("ctl", COHORT, ""), ("zeroshot", TRIAL, "jax")])
def test_a_later_command_traces_nothing_and_predictions_need_no_jax(method, simulated, needed, tmp_path):
    """The command finds the programs that this process has kept, or needs none. Tracing would import Optax."""
    simulated.table.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(study_text(simulated.study))

    def loaded(line):
        done = subprocess.run([sys.executable, "-c", COMMAND, *line.split()], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stderr.decode().splitlines()[-1]

    members.compiled.cache_clear()
    expected = open_study(method, simulated.table, simulated.study).fit().predict_table(simulated.table)
    assert loaded(f"train {method} data.csv --study study.toml -o model.ctlm") == needed
    assert loaded("predict model.ctlm data.csv -o found.csv") == ""
    found = pd.read_csv(tmp_path / "found.csv")
    np.testing.assert_allclose(found.filter(like="_pred"), expected.filter(like="_pred"), atol=1e-3)
