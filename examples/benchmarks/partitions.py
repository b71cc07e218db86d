"""From Parquet to a summary on a local Dask cluster whose workers cannot hold the rows.

For each stage it reports the passes over the rows, each of which is one round trip, and the bytes that a pass sends to
each worker and brings back. From those and the processor times it projects the time on 100 workers.

Usage: python examples/benchmarks/partitions.py [--rows 2500000 25000000] [--hidden 0] [--keep-memory]
"""

import argparse
import logging
import resource
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from nnstat import NeuralNetRegression

INPUTS = [f"x{j}" for j in range(9)]
PARTITION_ROWS, WORKERS, MEMORY = 250_000, 2, "800MB"
MANY_WORKERS, LATENCY, BANDWIDTH = 100, 0.1, 100e6  # assumed: seconds for a round trip, and bytes a second


def truth(x):
    return np.tanh(x.x0 * x.x1) + np.abs(x.x2) + 0.3 * x.x3


def draw(seed, rows):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, len(INPUTS))), columns=INPUTS)
    return x.assign(y=truth(x) + rng.normal(size=rows))


def write(place, folder):
    draw(place + 1, PARTITION_ROWS).to_parquet(Path(folder) / f"part.{place}.parquet")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes


class Meter(logging.Handler):
    """Times the stages, and collects what nnstat logs of each pass."""

    def __init__(self, client):
        super().__init__()
        self.client, self.passes, self.stages = client, [], {}

    def emit(self, record):
        self.passes.append(record.args)

    def clocks(self):
        return np.array([time.perf_counter(), time.process_time(), sum(self.client.run(time.process_time).values())])

    def measure(self, stage, action):
        self.passes, before = [], self.clocks()
        value = action()
        wall, driver, workers = self.clocks() - before
        passes = pd.DataFrame(self.passes, columns=["partitions", "sent", "received"])
        traffic = LATENCY * len(passes) + (MANY_WORKERS * passes.sent + passes.received).sum() / BANDWIDTH
        self.stages[stage] = {
            "seconds": wall,
            "driver cpu": driver,
            "workers cpu": workers,
            "passes": len(passes),
            "most kB sent": passes.sent.max() / 1e3,
            "most kB received": passes.received.max() / 1e3,
            f"seconds on {MANY_WORKERS}": driver + workers / min(MANY_WORKERS, passes.partitions.max()) + traffic,
        }
        return value


def run(client, rows, hidden):
    meter, log = Meter(client), logging.getLogger("nnstat._util.passes")
    log.setLevel(logging.DEBUG)
    log.addHandler(meter)
    with tempfile.TemporaryDirectory() as folder:
        client.gather(client.map(write, range(rows // PARTITION_ROWS), folder=folder))
        data = dd.read_parquet(folder)
        model = meter.measure("model", lambda: NeuralNetRegression.from_formula("y ~ .", data, hidden=hidden))
        fit = meter.measure("fit", model.fit)
        meter.measure("summary", fit.summary)
    log.removeHandler(meter)
    table, new = pd.DataFrame(meter.stages).T, draw(0, 100_000)
    table.loc["all"] = table.sum().where(~table.columns.str.startswith("most"), table.max())
    error = np.sqrt(np.mean((fit.predict(new) - truth(new)) ** 2))
    print(f"\n{rows:,} rows: {len(fit.params)} weights, {fit.mle_retvals['iterations']} steps, error {error:.4f}")
    print(table.round(1).to_string())
    workers = max(client.run(peak_megabytes).values())
    print(f"Peak memory: driver {peak_megabytes():.0f} MB, worker {workers:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[2_500_000, 25_000_000])
    parser.add_argument("--hidden", type=int, help="by default it is chosen")
    parser.add_argument("--keep-memory", action="store_true", help="let the workers keep the memory that they free")
    arguments = parser.parse_args()
    if arguments.keep_memory:
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=WORKERS, threads_per_worker=1, memory_limit=MEMORY, **local) as client:
        for rows in arguments.rows:
            run(client, rows, "auto" if arguments.hidden is None else arguments.hidden)


if __name__ == "__main__":
    main()
