"""JAX fixes its number of devices at start-up, so these run in a process of their own."""

import os
import subprocess
import sys

ON_THREE_DEVICES = """
import jax, numpy as np
from ctlmeta.core import members

def weighted(member, shared, _):
    return {"value": member[:, None] * shared, "device": jax.lax.axis_index("members") + 0 * member}

found = members.run(weighted, np.arange(7), np.arange(2.0))
assert found["value"].tolist() == np.outer(range(7), range(2)).tolist()
assert found["device"].tolist() == [0, 0, 0, 1, 1, 1, 2]
found = members.run(weighted, np.arange(7), np.arange(2.0), work=members.Work(memory=1e12))
assert found["device"].tolist() == [0, 1, 2, 0, 1, 2, 0]

from ctlmeta.core import devices
with jax.default_device(jax.devices()[2]):
    assert list(devices.mesh().devices) == [jax.devices()[2]]
    assert members.run(lambda member, shared, _: member * shared, np.arange(3), 2).tolist() == [0, 2, 4]
"""


def test_members_are_dealt_over_devices_unless_the_caller_chose_one():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", ON_THREE_DEVICES], env=environment, check=True, timeout=120)
