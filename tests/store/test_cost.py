import subprocess
import sys
import time
from itertools import count

from bench.store import cost


def test_a_stage_is_idle_only_while_other_processes_rest(monkeypatch):
    def measured(seconds_used_by_others):
        monkeypatch.setattr(cost, "_others_cpu_seconds", count(0, seconds_used_by_others).__next__)
        return cost.measure(lambda: None)[1]

    idle, busy = measured(0), measured(1000)
    assert (idle.idle, busy.idle, cost.total([idle, idle]).idle, cost.total([idle, busy]).idle) == (1, 0, 1, 0)


def test_another_process_is_seen():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        before, deadline = cost._others_cpu_seconds(), time.monotonic() + 30
        while (used := cost._others_cpu_seconds() - before) < 0.2 and time.monotonic() < deadline:
            time.sleep(0.05)
        other.kill()
    assert used >= 0.2
