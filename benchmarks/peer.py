"""Fit Contextualized-ML with its defaults to in.npz, and write out.npz. Run by the other benchmarks."""

import time

import numpy as np
import torch
from contextualized.easy import ContextualizedClassifier, ContextualizedRegressor

given = np.load("in.npz")
binary = bool(given.get("binary", False))
settings = {"train_batch_size": int(given["batch"])} if "batch" in given else {}
seconds = []
for repeat in range(int(given.get("repeats", 1))):
    torch.manual_seed(repeat)
    np.random.seed(repeat)  # noqa: NPY002
    start = time.perf_counter()
    model = (ContextualizedClassifier if binary else ContextualizedRegressor)()
    model.fit(given["c"], given["x"], given["y"][:, None], **settings)
    seconds.append(time.perf_counter() - start)

results = {"seconds": seconds}
if "test_c" in given:
    c, x = given["test_c"], given["test_x"]
    predicted = model.predict_proba(c, x)[..., -1] if binary else model.predict(c, x)
    results |= {"predicted": np.ravel(predicted), "slopes": model.predict_params(c)[0][:, 0]}
np.savez("out.npz", **results)
