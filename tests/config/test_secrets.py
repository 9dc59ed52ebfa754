from pathlib import Path

import pytest

from sweeper.config.command import Command
from sweeper.config.secrets import secrets_of, without_secrets


def command(*arguments, **fields):
    return Command(folder=Path(), arguments=("python", *arguments), **fields)


@pytest.mark.parametrize(
    ("written", "variable"),
    [
        (command(env={"WANDB_API_KEY": "hunter22"}), "WANDB_API_KEY"),
        (command("--hf-token", "hunter22"), "HF_TOKEN"),
        (command("--password=hunter22"), "PASSWORD"),
        (command("logger.comet.api_key=hunter22"), "LOGGER_COMET_API_KEY"),
        (command("-e", "AWS_SECRET_ACCESS_KEY=hunter22"), "AWS_SECRET_ACCESS_KEY"),
        (command("nvcr.io/nvidia/tao/tao-toolkit", "-k", "hunter22"), "TAO_KEY"),
        (command("-c", "train --lr 1 --token 'hunter22' && echo"), "TOKEN"),
        (command("--uri", "https://ann:hunter22@host/x"), "PASSWORD"),
        (command("unet", "train", "-k", "hunter22"), "TAO_KEY"),
        (command(config_text='api_key = "hunter22"'), "API_KEY"),
        (command(config_text='{"api_key":"hunter22"}'), "API_KEY"),
        (command(setup=("login", "--apiKey", "hunter22")), "API_KEY"),
        (command(config_text='wandb:\n  api_key: "hunter22"\n'), "API_KEY"),
    ],
)
def test_a_secret_becomes_the_placeholder_of_a_variable(written, variable):
    assert secrets_of(written) == {variable: "hunter22"}
    shared = without_secrets(written)
    assert f"secret.{variable}" in shared.placeholders
    assert shared.model_dump_json().replace(f"{{secret.{variable}}}", "hunter22") == (
        written.model_dump_json()
    )
    assert not secrets_of(shared)


def test_settings_that_only_sound_secret_stay():
    plain = command(
        *(
            "--max-tokens",
            "512",
            "--cls-token",
            "learned",
            "--monitor-key",
            "val_acc",
            "-k",
            "five",
        ),
        *("--use-token", "true", "--api-key", "{key}", "--credentials", "/home/me/key.json"),
        *("--key", "accuracy", "--pooling-token", "cls", "--use-auth-token", "yes"),
        config_text="key: val_loss\napi_key: ${oc.env:KEY}",
        env={"TOKENIZERS_PARALLELISM": "false", "URL": "http://host:5000/a@b"},
    )
    assert without_secrets(plain) == plain


def test_a_secret_is_found_whole_and_under_a_doubtful_name_by_its_look():
    written = command("--openai-key", "abcdef123456", config_text="password: a b c # mine\n")
    assert secrets_of(written) == {"OPENAI_KEY": "abcdef123456", "PASSWORD": "a b c"}
