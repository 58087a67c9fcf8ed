from concurrent.futures import ThreadPoolExecutor
from itertools import count

from nextwatch.serving.console import desk


def test_an_answer_is_kept_only_by_its_key_and_for_a_while(monkeypatch):
    own, work, now = desk.Desk(), count().__next__, [0.0]
    monkeypatch.setattr(desk, "monotonic", lambda: now[0])
    # It puts its thread in the background for good.
    with ThreadPoolExecutor(1) as thread:
        assert list(thread.map(own.do, [work] * 5, ["a", "b", "a", None, None])) == [0, 1, 0, 2, 3]
        now[0] += 3600
        assert thread.submit(own.do, work, "a").result() == 4
