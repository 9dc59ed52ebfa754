import pytest

from sweeper.base.errors import BadInputError
from sweeper.config.price import parse_prices


@pytest.mark.parametrize(
    ("text", "of_eight"),
    [
        ("3.06", "24.48"),
        ("$3.06/h", "$24.48"),
        ("3 €", "€24.00"),
        ("1=3.06,8=20", "20.00"),
        ("{1: $3.06, 8: $20}", "$20.00"),
        ("0.0001", "0.00080"),
    ],
)
def test_prices_as_people_write_them(text, of_eight):
    prices = parse_prices(text)
    assert prices.format(prices.of(8, 3600)) == of_eight


@pytest.mark.parametrize(
    "text", ["", "3,06", "1=3,06", "-1", "0", "nan", "free", "1=2,1=3", "0=1", "1=$2,8=€3", "3/day"]
)
def test_a_doubtful_price_is_refused(text):
    with pytest.raises(BadInputError):
        parse_prices(text)


def test_a_count_without_a_price_is_named():
    with pytest.raises(BadInputError, match="no price for 4 GPUs"):
        parse_prices("1=3,8=24").refuse_gaps([1, 4, 8])
