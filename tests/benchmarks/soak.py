"""Kills the worker and restarts the broker under load, then accounts for every record, in both modes.

python -m tests.benchmarks.soak
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.support.broker import Broker
from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_until
from tests.support.worker import is_alive

MODES = {"at-least-once": False, "exactly-once": True}


def soak(broker, folder, exactly_once, records, kills, restarts, seed):
    """Each worker gets a share of the records, and is killed at a random point in it."""
    rng = random.Random(seed)
    restart_in = set(rng.sample(range(kills), restarts))
    with Pipeline(broker, folder, partitions=6) as pipeline:
        pipeline.settings |= {
            "kafka.exactly_once": exactly_once,
            "state.dir": folder / f"state-{pipeline.group}",
            "state.every_seconds": 0.3,
            "kafka.instance_id": "soak",  # so that a successor need not wait out the session
        }
        for turn in range(kills):
            share = records * (turn + 1) // kills - records * turn // kills
            worker = pipeline.launch()
            if turn in restart_in:
                _restart_the_broker(pipeline, worker, share // 2, rng)
                share -= share // 2
            pipeline.send(share)
            _kill_at_work(pipeline, worker, rng)
            print(f"kill {turn + 1} of {kills}", end="\r", file=sys.stderr)
        pipeline.start()
        pipeline.drain(600)
        time.sleep(1)  # for the last transaction's markers
        return pipeline.ledger()


def _restart_the_broker(pipeline, worker, records, rng):
    """While the worker is busy. That same worker has to recover and catch up."""
    pipeline.send(records)
    worker.wait_for_metric("records_consumed_total")
    rng.choice((pipeline.broker.kill, pipeline.broker.stop))()
    pipeline.broker.start()
    pipeline.drain(300)


def _kill_at_work(pipeline, worker, rng):
    """At a random moment while it works off its backlog, so that both early and late steps are hit."""
    before = worker.metric("records_consumed_total")
    backlog = len(pipeline.good) + len(pipeline.bad) - pipeline.committed()
    target = before + max(1, rng.uniform(0, 0.6) * backlog)
    children = worker.wait_until(worker.children)
    deadline = time.monotonic() + 120
    while worker.metric("records_consumed_total") < target and not _caught_up(worker):
        assert time.monotonic() < deadline, f"the worker has stalled:\n{worker.log}"
        time.sleep(0.05)
    time.sleep(rng.uniform(0, 0.15))
    worker.kill()
    wait_until(lambda: not any(map(is_alive, children)), 10, "the children to end")


def _caught_up(worker):
    lags = worker.samples("consumer_lag_records")
    return lags and not any(lag.value for lag in lags)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--restarts", type=int, default=10, help="of the broker, by SIGTERM or SIGKILL")
    parser.add_argument("--mode", choices=MODES, action="append", help="default: both")
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    print("| mode | records | verdicts | dead letters | lost | duplicated | minutes |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        for mode in options.pop("mode") or MODES:
            started = time.monotonic()
            ledger = soak(broker, Path(folder), MODES[mode], **options)
            counts = (ledger.sent, ledger.verdicts, ledger.dead_letters, ledger.lost, ledger.duplicated)
            minutes = (time.monotonic() - started) / 60
            print(f"| {mode} | {' | '.join(f'{count:,}' for count in counts)} | {minutes:.0f} |", flush=True)
            ledger.assert_kept(MODES[mode])


if __name__ == "__main__":
    main()
