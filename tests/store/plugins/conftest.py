import pytest
from helpers import Site

from nextwatch.store import clock


@pytest.fixture
def site(workspace):
    site = Site(workspace)
    with clock.replaced(lambda: clock.to_micros(site.now)):
        yield site
