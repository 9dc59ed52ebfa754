"""Finding the passwords, tokens and keys in a command, and keeping them out of what is shared.

In a shared command each is the placeholder `{secret.NAME}`, which stands for the environment
variable NAME.
"""

import os
import re
import shlex
from collections.abc import Iterable, Sequence

from sweeper.base.record import updated
from sweeper.config.command import Command
from sweeper.config.placeholders import names_in

SECRET_PREFIX = "secret."
_SECRET_NAME = re.compile(
    r"(.*_)?(secret|password|passwd|passphrase|apikey|authorization|credentials?|pgpassword)"
    r"|(.*_)?(api|access|secret|private|encryption|license|account|auth|wandb|ngc|tao|tlt)_key"
    r"|((.*_)?(api|access|auth|bearer|session|hf|hub|huggingface|github|gh|gitlab)_)?token"
)
# These often name a column or a word of a vocabulary, so the value must look random too.
_DOUBTFUL_NAME = re.compile(r"(.*_)?(key|token)")
_RANDOM = re.compile(r"(?=.*\d.*\d.*\d)(?=.*[A-Za-z])\S*[A-Za-z0-9]{12}\S*")
# A line of YAML; NAME=value or "name": "value"; --name value; a URL's password; a token that shows
# its issuer. Each ends before its value, which may hold another.
_WRITTEN = re.compile(
    r"""^ *(?P<key>[\w.-]{1,80}): +(?=(?!Bearer )(?P<line>[^\s"'#{][^\n#]*?) *(?:#.*)?$)"""
    r"""|(?:(?P<name>[\w.-]{1,80})(?:["']? *= *|["']: *|: +)"""
    r"""|(?<!\S)(?P<option>--?[\w.-]{1,80}) +)"""
    r"""(?=["']?(?:Bearer )?(?P<value>(?<=")[^"\n]+|(?<=')[^'\n]+|[^\s"',&]+))"""
    r"|://[^\s/:@]*:(?P<url>[^\s/]+)(?=@)"
    r"|\b(?P<issued>(?:hf_|gh[ops]_|github_pat_|sk-|nvapi-|glpat-|xox[bp]-)[\w-]{20,})",
    re.MULTILINE,
)
_NO_SECRET = re.compile(
    r"(?i:true|false|yes|no|none|null|nvidia_t(lt|ao)|tlt_encode)"  # NVIDIA publishes the last
    r"|[\d.]{1,5}|[-<\[].*|\$[{(].*|\$[A-Z_]+|.*\{[\w.@/-]+\}.*|(/[\w.-]+)+\.\w+"
)
_RUNS_TAO = re.compile(r"\b(tao|tlt|action_recognition|yolo_v\d\w*|detectnet_v2|unet)\b")
_SHORTEST_MASKED = 6  # hiding every `abc` would garble a log


class SecretFinder:
    """Replaces secrets by placeholders, and remembers their `values` by variable."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def in_command(self, command: Command) -> Command:
        env = {name: self._in_value(name, text) for name, text in command.env.items()}
        return updated(
            command,
            env=env,
            arguments=self.in_arguments(command.arguments),
            setup=self.in_arguments(command.setup),
            evaluate=self.in_arguments(command.evaluate),
            cleanup=self.in_arguments(command.cleanup),
            config_text=self._in_text(command.config_text),
        )

    def in_arguments(self, arguments: Sequence[str]) -> tuple[str, ...]:
        runs_tao = any(map(_RUNS_TAO.search, arguments))
        hidden = []
        for before, argument in zip(("", *arguments), arguments, strict=False):
            name = before if before.startswith("-") and "=" not in before else ""
            hidden.append(
                self._in_value(
                    "tao_key" if name in ("-k", "--key") and runs_tao else name, argument
                )
            )
        return tuple(hidden)

    def _in_value(self, name: str, text: str) -> str:
        return self._placeholder(name, text) if _is_secret(name, text) else self._in_text(text)

    def _in_text(self, text: str) -> str:
        parts, done = [], 0
        for match in _WRITTEN.finditer(text):
            group = str(match.lastgroup)
            name = (
                match["key"]
                or match["name"]
                or match["option"]
                or ("password" if group == "url" else "token")
            )
            if match.start(group) >= done and _is_secret(name, match[group]):
                parts += [text[done : match.start(group)], self._placeholder(name, match[group])]
                done = match.end(group)
        return "".join(parts) + text[done:]

    def _placeholder(self, name: str, value: str) -> str:
        variable = name if name.isidentifier() and name.isupper() else _words(name).upper()
        while self.values.setdefault(variable, value) != value:
            variable += "_2"
        return f"{{{SECRET_PREFIX}{variable}}}"


def without_secrets(command: Command) -> Command:
    """The command with placeholders for its secrets, fit to be shared."""
    return SecretFinder().in_command(command)


def secrets_of(command: Command | None) -> dict[str, str]:
    """The secrets that are written in a command, by the variable that stands for each."""
    finder = SecretFinder()
    if command:
        finder.in_command(command)
    return finder.values


def secrets_around(arguments: Sequence[str] = ()) -> set[str]:
    """The secrets that a command with these arguments is given or inherits, and so may print."""
    (finder := SecretFinder()).in_arguments(arguments)
    inherited = (value for name, value in os.environ.items() if is_secret_name(name))
    return {*finder.values.values(), *inherited}


def secret_variables(command: Command) -> set[str]:
    """The variables that its placeholders take secrets from."""
    names = command.placeholders | {name for text in command.cleanup for name in names_in(text)}
    return {name.removeprefix(SECRET_PREFIX) for name in names if name.startswith(SECRET_PREFIX)}


def holds_secrets(command: Command | None) -> bool:
    """Whether a command has a secret, written in it or taken from the environment."""
    return bool(command and (secrets_of(command) or secret_variables(command)))


def shown_arguments(arguments: Sequence[str]) -> str:
    """A command line for display, without its secrets."""
    return shlex.join(SecretFinder().in_arguments(arguments))


def masked(text: str, secrets: Iterable[str]) -> str:
    """A text with `***` for each secret."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_MASKED:
            text = text.replace(secret, "***")
    return text


def is_secret_name(name: str) -> bool:
    """Whether a variable or option is named like a password, token or key."""
    return _SECRET_NAME.fullmatch(_words(name)) is not None


def _is_secret(name: str, value: str) -> bool:
    is_named = is_secret_name(name) or (
        _DOUBTFUL_NAME.fullmatch(_words(name)) is not None and _RANDOM.fullmatch(value) is not None
    )
    return bool(value) and is_named and not _NO_SECRET.fullmatch(value)


def _words(name: str) -> str:
    """`hf_token` for `--hf-token` and `hfToken`."""
    return "_".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))
