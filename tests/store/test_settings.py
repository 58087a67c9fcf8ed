import pytest

from nextwatch.store.connections import StoreSettings
from nextwatch.store.errors import NextwatchError


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ray": {"adress": "x"}}, r"store.ray.adress: there is no such setting. .* are address, trainers\.$"),
        ({"rays": {"address": "x"}}, "store.rays: there is no such setting. .* are database, online"),
    ],
)
def test_an_unknown_setting_is_shown_those_of_its_own_group(values, message):
    with pytest.raises(NextwatchError, match=message):
        StoreSettings.parse(values, "store.")
