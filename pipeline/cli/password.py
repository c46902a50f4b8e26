"""`waldo password`."""

import sys

import click

from pipeline.cli.terminal import console
from pipeline.web.password import get_password_path, set_password


@click.command()
def command() -> None:
    """Set or reset the password that the web server requires when it listens on the network.

    It takes effect immediately and invalidates every login. A script can pipe it in as one line.
    """
    set_password(prompt_password("New password", confirm=True))
    console.print(f"The password is set. Its hash is in {get_password_path()}.")


def prompt_password(prompt: str, confirm: bool = False) -> str:
    """Prompt on a terminal; otherwise read one line from standard input."""
    if not sys.stdin.isatty():
        return sys.stdin.buffer.readline(10_000).decode("utf-8-sig", "replace").rstrip("\r\n")
    password: str = click.prompt(prompt, hide_input=True, confirmation_prompt=confirm, err=True)
    return password
