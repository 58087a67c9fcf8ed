"""Letting a background thread's long work give way to the threads that answer requests.

A request lets go of the interpreter hundreds of times, and a busy thread keeps it for a while at each.
"""

import threading
import time

_TURN_SECONDS, _LONGEST_REST_SECONDS = 0.001, 0.01

_thread = threading.local()


def put_in_background() -> None:
    """For the calling thread, for good."""
    _thread.busy_since = time.thread_time()


def give_way() -> None:
    """Between steps of long work. A background thread rests for twice as long as it has worked, and no other does."""
    if hasattr(_thread, "busy_since") and (busy := time.thread_time() - _thread.busy_since) > _TURN_SECONDS:
        time.sleep(min(2 * busy, _LONGEST_REST_SECONDS))
        _thread.busy_since = time.thread_time()
