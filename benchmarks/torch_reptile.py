"""The zero-shot meta-loop as a plain eager PyTorch program. Run by speed.py in the peer's environment."""

import time

import numpy as np
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

given = np.load("in.npz")
x, values = torch.tensor(given["x"], dtype=torch.float32), torch.tensor(given["values"], dtype=torch.float32)
group = torch.tensor(given["group"])
by_group = [torch.nonzero(group == code)[:, 0] for code in range(4)]


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = [(x.shape[1], 32), (32, 32)]
        self.features = nn.Sequential(
            *(part for size in sizes for part in (weight_norm(nn.Linear(*size)), nn.Tanh(), nn.Dropout(0.1)))
        )
        self.embedding, self.output = nn.Embedding(4, 8), weight_norm(nn.Linear(40, 1))

    def forward(self, rows):
        return self.output(torch.cat([self.features(x[rows]), self.embedding(group[rows])], dim=1))[:, 0]


def adapt(model, rows, y, steps):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, weight_decay=0.002)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(rows), y[rows]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()


def meta_learn(iterations=100):
    model = Learner()
    for iteration in range(iterations):
        before = [weights.detach().clone() for weights in model.parameters()]
        task = values[torch.randint(len(values), ())]
        shots = [rows[torch.randperm(len(rows))[:10]] for rows in by_group]
        adapt(model, torch.cat(shots[:-1]), task, 5)
        adapt(model, shots[-1], task, 5)
        with torch.no_grad():
            for weights, old in zip(model.parameters(), before, strict=True):
                weights.copy_(old + 0.5 * (1 - iteration / iterations) * (weights - old))
    adapt(model, torch.cat(by_group[:-1]), values[0], 50)


seconds = []
for _ in range(int(given["repeats"])):
    start = time.perf_counter()
    meta_learn()
    seconds.append(time.perf_counter() - start)
np.savez("out.npz", seconds=seconds)
