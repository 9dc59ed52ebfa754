"""What renting GPUs costs."""

import re
from collections.abc import Iterable

from pydantic import Field

from sweeper.base.errors import BadInputError
from sweeper.base.record import Record
from sweeper.base.text import counted
from sweeper.config.knobs import parse_integer, parse_number

_AMOUNT = re.compile(r"([$€£¥]?)\s*(.*?)\s*([$€£¥]?)\s*(?:/\s*(?:h|hr|hour))?", re.DOTALL)
_FORMS = "Write an hour's price for one GPU, such as 3.06, or for each count: 1=3.06,8=24.48."


class Prices(Record):
    """The price of an hour: of each GPU, or else of whole machines by their number of GPUs."""

    per_gpu: float | None = None
    by_count: dict[int, float] = Field(default_factory=dict)
    currency: str = ""

    @property
    def written(self) -> str:
        """As `parse_prices` reads it."""
        by_count = (f"{count}={self.currency}{it}" for count, it in self.by_count.items())
        return ",".join(by_count) or f"{self.currency}{self.per_gpu}"

    def of(self, ranks: int, seconds: float) -> float:
        hourly = self.by_count[ranks] if self.per_gpu is None else self.per_gpu * ranks
        return hourly * seconds / 3600

    def refuse_gaps(self, counts: Iterable[int]) -> None:
        if self.per_gpu is None and (missing := sorted(set(counts) - set(self.by_count))):
            raise BadInputError(
                f"--price has no price for {counted(missing[0], 'GPU')}. Add {missing[0]}=PRICE."
            )

    def format(self, amount: float) -> str:
        digits = next((it for it in range(2, 7) if amount >= 10 ** (1 - it)), 7)
        return f"{self.currency}{amount:,.{digits}f}"


def parse_prices(text: str) -> Prices:
    """Read `--price`: `3.06`, or by count as `1=3.06,8=24.48`."""
    currencies = set[str]()

    def amount(written: str) -> float:
        match = _AMOUNT.fullmatch(written.strip())
        assert match is not None
        currencies.update(match[1] + match[3])
        if (number := parse_number(match[2], "a price", minimum=0)) == 0:
            raise BadInputError("a price must be more than zero.")
        return number

    pairs = [re.split("[=:]", part) for part in text.strip(" {}").split(",")]
    per_gpu, by_count = None, dict[int, float]()
    if [len(pair) for pair in pairs] == [1]:
        per_gpu = amount(text)
    elif any(len(pair) != 2 for pair in pairs):
        raise BadInputError(f"{text!r} is not a price. {_FORMS}")
    else:
        by_count = {parse_integer(it.strip(), "a count", 1): amount(price) for it, price in pairs}
        if len(by_count) < len(pairs):
            raise BadInputError(f"{text!r} gives one count two prices. Keep one.")
    if len(currencies) > 1:
        raise BadInputError(f"{text!r} mixes currencies. Use one.")
    return Prices(per_gpu=per_gpu, by_count=by_count, currency="".join(currencies))
