"""Fits the service times of a workshop's three benches to the times at which jobs were seen to leave.

The model is an event simulation, written with ordinary classes and a heap. It draws fit_workshop.png.
"""

import heapq
import random
from collections import deque
from dataclasses import dataclass, field

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import adjoint as ad

TRUTH = np.array([0.7, 0.9, 0.5])
JOBS = 150


@dataclass
class Job:
    effort: list
    stage: int = 0
    times: list = field(default_factory=list)


class Bench:
    def __init__(self, mean_time):
        self.mean_time, self.waiting, self.is_busy = mean_time, deque(), False


class Workshop:
    def __init__(self, mean_times):
        self.benches, self.agenda, self.now = [Bench(time) for time in mean_times], [], 0.0

    def schedule(self, time, action, job):
        heapq.heappush(self.agenda, (time, id(job), action, job))

    def arrive(self, job):
        if job.stage < len(self.benches):
            self.benches[job.stage].waiting.append(job)
            self.start_next(self.benches[job.stage])

    def start_next(self, bench):
        if bench.waiting and not bench.is_busy:
            job, bench.is_busy = bench.waiting.popleft(), True
            self.schedule(self.now + bench.mean_time * job.effort[job.stage], self.finish, job)

    def finish(self, job):
        bench = self.benches[job.stage]
        bench.is_busy, job.stage = False, job.stage + 1
        job.times.append(self.now)
        self.start_next(bench)
        self.arrive(job)

    def run(self):
        while self.agenda:
            self.now, _, action, job = heapq.heappop(self.agenda)
            action(job)


def stays(mean_times):
    """How long each job is in the workshop. Every run has the same arrivals and efforts."""
    draws, workshop, clock, arrivals = random.Random(0), Workshop(mean_times), 0.0, []
    for _ in range(JOBS):
        clock += draws.expovariate(1.0)
        arrivals.append((clock, Job([draws.expovariate(1.0) for _ in mean_times])))
        workshop.schedule(clock, workshop.arrive, arrivals[-1][1])
    workshop.run()
    return np.array([job.times[-1] - arrival for arrival, job in arrivals])


def misfit(mean_times, seen):
    return np.mean((stays(mean_times) - seen) ** 2)


def main():
    seen = stays(TRUTH) + np.random.default_rng(0).normal(scale=0.2, size=JOBS)
    guess = np.full(3, 0.3)
    found = minimize(ad.value_and_grad(misfit), guess, (seen,), "L-BFGS-B", jac=True, bounds=[(0.05, 2)] * 3).x
    figure, panel = plt.subplots(figsize=(8, 3.5), layout="constrained")
    panel.plot(seen, ".", color="gray", label="seen")
    panel.plot(stays(guess), label="first guess")
    panel.plot(stays(found), label="fitted")
    panel.set(xlabel="job", ylabel="time in the workshop")
    figure.legend(loc="outside right upper")
    figure.savefig("fit_workshop.png")
    print(f"Fitted {found.round(3)}, true {TRUTH}.")
    print(f"Drew fit_workshop.png. The largest relative error is {np.max(np.abs(found / TRUTH - 1)):.3f}")


if __name__ == "__main__":
    main()
