import os
import signal
from functools import partial

from nextwatch.serving.http import supervisor
from nextwatch.serving.http.supervisor import Pulse, Supervisor

HANG = "import time; pulse.beat(); time.sleep(600)"


def test_a_pulse_stops_only_after_a_beat_and_a_long_silence():
    pulse = Pulse()
    assert not any(pulse.has_stopped() for _ in range(1000))
    for _ in range(2):
        pulse.beat()
        assert not any(pulse.has_stopped() for _ in range(590))
    assert [pulse.has_stopped() for _ in range(20)][-1]


def test_a_hung_child_is_killed_and_replaced(monkeypatch, caplog):
    monkeypatch.setattr(supervisor, "_HUNG_SECONDS", 0.3)
    pulse, ended = Pulse(), []

    def forget(child):
        ended.append(child)
        os.kill(os.getpid(), signal.SIGTERM)

    with Supervisor() as running:
        running.start("worker", partial(exec, HANG, {"pulse": pulse}), pulse)
        (first,) = running._children
        running.watch(forget)
        (second,) = running._children
        running.join(0)
    assert (ended, first.process.exitcode) == ([first.process.pid], -signal.SIGKILL)
    assert second is not first and not pulse.has_stopped()
    assert caplog.text.count("is hung") == 1
