"""`muster completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags, jobs, queues and users.

    \b
    bash:  source <(muster completion bash)     in ~/.bashrc
    zsh:   source <(muster completion zsh)      in ~/.zshrc
    fish:  muster completion fish | source      in ~/.config/fish/config.fish
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(context.find_root().command, {}, "muster", "_MUSTER_COMPLETE").source())
