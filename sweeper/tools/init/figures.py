"""Finds what may be a score in a line or a column's name, and writes a pattern that reads it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Split = Literal["validation", "test", "unknown", "training"]

# The kinds of score, the most telling first.
_SHARES = (
    r"m?ap(?:50)?(?:[-_:]95)?|m(?:ean[_ ]?)?iou",
    r"iou|dice|jaccard",
    r"acc(?:uracy)?|top[-_ ]?1|prec@1",
    r"f1|auc|auroc",
    r"precision|recall|top[-_ ]?\d",
)
_GAINS = (*_SHARES, r"psnr|ssim|score|metric")
KINDS = (*_GAINS, r"err(?:or)?|r?mse|mae|[wc]er|fid|ppl|perplexity", r"loss")
_KIND = rf"(?<![a-z])(?:{'|'.join(KINDS)})(?![a-z])"
_SPLITS: dict[Split, str] = {
    "validation": r"val(?:id(?:at(?:e|ing|ion))?)?|eval(?:uat(?:e|ing|ion))?|dev",
    "test": r"test(?:ing)?",
    "training": r"train(?:ing)?|trn",
}
_SPLIT = re.compile(rf"(?i)(?<![a-z])(?:{'|'.join(_SPLITS.values())})(?![a-z]|\.py)")
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_OPENING = r"""['"]?(?:(?:tensor|np\.float\d+)\()?"""
_FIGURE = re.compile(
    rf"""(?ix)(?P<label>(?<![\w/])[\w/-]{{0,40}}?{_KIND}(?:[\w@/-]|(?<=[\d@])\.(?=\d)|:0?\.95)*+
    (?:(?:\ ?\([\w\ %]+\))?(?=['"]?\ *[:=]|\ +{_NUMBER}(?<![a-z])(?:(?<=\.\d)|\d*\.\d|\ ?%|/))
    |(?:\ [a-z][\w-]*)(?:\ [\w-]+){{0,7}}?(?=\ *[:=]|\ +\d*\.\d)))
    (?P<gap>['"]?\ *[:=]?\s*{_OPENING})
    (?P<value>\d+/\d+(?![\d.])|{_NUMBER})(?P<mean>\ \(\ *\d+\.\d+\))?"""
)
_EPOCH = re.compile(
    r"(?i)(?<![\w/])(?<!best )(?<!per )(?<!max )(?:epoch|ep)[^\w%]{0,6}?(?P<epoch>\d+(?:\.\d+)?)"
    r"(?![\d.]*%)(?:\]? ?/ ?(?P<total>\d+))?"
)
_LEADING_COUNTER = re.compile(r"^\W{0,3}(?P<epoch>\d+) ?/ ?(?P<total>\d+)\W")
_COUNTER = re.compile(r"(?<![\d./])(\d{1,9}) */ *(\d{1,9})(?![\d./])")
_LONGEST_LINE = 1000


@dataclass(frozen=True)
class Figure:
    """A number with a label like a score's, in one line."""

    match: re.Match[str]
    lead: str  # the text since the figure before

    @property
    def label(self) -> str:
        return self.match["label"]

    @property
    def before(self) -> str:
        return self.match.string[: self.match.start()]

    @property
    def shape(self) -> str:
        """What is the same each time that the program prints this figure."""
        return " ".join(re.findall(r"[A-Za-z]{2,}|\*", self.before)) + " " + self.label

    @property
    def start(self) -> int:
        """Where its number begins, which for `0.5 (0.61)` is that of the mean."""
        if mean := self.match["mean"]:
            return self.match.end("mean") - len(mean.lstrip(" ("))
        return self.match.start("value")

    @property
    def split(self) -> Split:
        after = re.match(r"%? ?\((\w+)\)", self.match.string[self.match.end() :])
        if (own := split_of(f"{self.label} {after[1] if after else ''}")) != "unknown":
            return own
        if word := self._heading:
            split = split_of(word[0])
            # After `val_loss 0.3`, a plain `acc` may be anyone's.
            is_glued = self.before[word.end() : word.end() + 1] in ("_", "/")
            return "unknown" if is_glued and split != "training" else split
        return "unknown"

    @property
    def _heading(self) -> re.Match[str] | None:
        return max(_SPLIT.finditer(self.before), key=re.Match.start, default=None)

    def is_running(self, epoch: re.Match[str] | None) -> bool:
        """Whether its line counts batches, and is not at the last."""
        text = self.before[: epoch.start()] + self.before[epoch.end() :] if epoch else self.before
        return any(int(done) < int(total) for done, total in _COUNTER.findall(text))

    def patterns(self) -> Iterator[str]:
        """Patterns that find it, from a short one to one of the whole line before it."""
        hits, mean = "/" in self.match["value"], self.match["mean"]
        number = r"(?P<metric>\d+/\d+)" if hits else r"(?P<metric>-?[\d.]+)"
        label = r"\d+".join(map(_escaped, re.split(r"(?<= )\d{2,}(?= )", self.label)))
        gap = r"\s+" if self.match["gap"].isspace() else _like(self.match["gap"])
        own = label + (gap + r"\s*" if gap.endswith((":", "=")) else gap)
        own += rf"\S+ \( *{number}" if mean else number
        if self.before.isspace() and split_of(self.label) != "unknown":
            yield rf"\b{own}"  # it may be of a line that a narrow terminal has wrapped
        elif not re.search(r"\w", self.before):
            yield rf"^\s*{_like(self.before.lstrip())}{own}"
        elif split_of(self.label) == "unknown" and (word := self._heading):
            yield rf"{word[0]}\b.*?\b{own}"
        elif re.search(r"[A-Za-z] $", self.lead):
            yield rf"{_escaped(self.lead.split()[-1])} {own}"
        else:
            yield rf"\b{own}"
        yield rf"^\s*{_like(self.before.lstrip())}{own}"


def figures_in(text: str) -> Iterator[Figure]:
    end = 0
    if re.search(_KIND, text[:_LONGEST_LINE], re.IGNORECASE):
        for match in _FIGURE.finditer(text[:_LONGEST_LINE]):
            yield Figure(match, text[end : match.start()])
            end = match.end()


def split_of(label: str) -> Split:
    """Which data a label says its figure is of. One that names training too is training's."""
    words = [word[0] for word in _SPLIT.finditer(label)]
    found = [it for it in _SPLITS if any(re.fullmatch(_SPLITS[it], w, re.I) for w in words)]
    return found[-1] if found else "unknown"


def kind_of(label: str) -> int | None:
    """The place in `KINDS` of the score that a label names."""
    label = re.sub(r"(?i)acc(uracy)?[@_]?(top)?_?5|top[-_ ]?5.acc\w*", "top5", label)
    found = [
        at for at, it in enumerate(KINDS) if re.search(rf"(?i)(?<![a-z])({it})(?![a-z])", label)
    ]
    return None if not found else found[-1] if is_a_loss(found[-1]) else found[0]


def is_a_loss(kind: int) -> bool:
    return kind >= len(_GAINS)


def is_a_share(kind: int) -> bool:
    return kind < len(_SHARES)


def epoch_in(text: str, may_be_bare: bool = False) -> re.Match[str] | None:
    """Where a line names its epoch, and perhaps their `total`. A bare one is `[3/10]`."""
    return _EPOCH.search(text) or (_LEADING_COUNTER.match(text) if may_be_bare else None)


def epoch_pattern(epoch: re.Match[str]) -> str:
    """A pattern for the epoch's number in lines like this one."""
    text = epoch.string
    opening = _like(text[epoch.start() : epoch.start("epoch")])
    number = r"[\d.]+" if "." in epoch["epoch"] else r"\d+"
    if not re.search(r"[A-Za-z0-9]", text[: epoch.start()]):
        opening = r"^\s*" + _like(text[: epoch.start()].lstrip()) + opening
    return rf"{opening}{'' if opening.endswith('*') else ' *'}(?P<epoch>{number})"


def _like(text: str) -> str:
    """A pattern for this text with any numbers, and with any padding."""

    def loosened(part: re.Match[str]) -> str:
        return r"\s*[-+\d.e]+" if part[1] else r"\s*" if part[0].isspace() else _escaped(part[0])

    return re.sub(rf"\s+|({_NUMBER})|.", loosened, text).replace(r"\s*\s*", r"\s*")


def _escaped(text: str) -> str:
    """As `re.escape`, but leaves spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
