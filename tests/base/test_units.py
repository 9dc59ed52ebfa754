import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_bytes, format_duration, parse_bytes, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("4h", 14400),
        ("1h30m", 5400),
        ("90 min", 5400),
        (" 1 Hour 30 Minutes ", 5400),
        ("1.5h", 5400),
        ("1:30:00", 5400),
        ("45s", 45),
        ("2d", 172800),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text",
    ["", "h", "-1h", "0s", "1h30", "1:30", "1,5h", "4 weeks", "1h1h", "nan", "500ms", "999d"],
)
def test_unclear_durations_are_refused(text):
    with pytest.raises(BadInputError):
        parse_duration(text)


@pytest.mark.parametrize("parse", [parse_duration, parse_bytes])
def test_a_bare_number_is_refused_for_want_of_a_unit(parse):
    with pytest.raises(BadInputError, match="'4' has no unit"):
        parse("4")


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("28GiB", 28 << 30),
        ("28G", 28 << 30),
        ("28 gb", 28 * 10**9),
        ("1.5Gi", 3 << 29),
        ("2m", 2 << 20),
    ],
)
def test_sizes(text, size):
    assert parse_bytes(text) == size


@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 99), st.sampled_from(["", " "]))
def test_parts_of_a_duration_add_up(hours, minutes, seconds, gap):
    text = gap.join([f"{hours}{gap}h", f"{minutes}min", f"{seconds}s"])
    assert parse_duration(text) == 3600 * hours + 60 * minutes + seconds


@given(st.floats(1, 1e7))
def test_a_printed_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.01)


@given(st.integers(2**25, 2**44))
def test_a_printed_size_reads_back(size):
    assert parse_bytes(format_bytes(size)) == pytest.approx(size, rel=0.05)


@given(
    st.text("0123456789.,: hmsdGiB-e\u0663", max_size=12),
    st.sampled_from([parse_duration, parse_bytes]),
)
def test_any_text_is_a_positive_amount_or_a_clear_error(text, parse):
    try:
        assert parse(text) > 0
    except BadInputError as error:
        assert repr(text) in str(error)
