"""The command line. Heavy libraries load only once a command runs."""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer

import cpc
from cpc.cli import calibrate, case, check, detect, monitor, profile, queue, replay, scenarios, screen, simulate
from cpc.cli.display import Masking
from cpc.cli.help import GroupedCommands, GroupedOptions
from cpc.errors import CpcError

app = typer.Typer(
    cls=GroupedCommands,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = {
    "For a fraud analyst": (detect, check, monitor, case, queue),
    "For a data scientist": (scenarios, simulate, screen, profile, calibrate, replay),
}
for heading, modules in _COMMANDS.items():
    for module in modules:
        name = module.__name__.rpartition(".")[2]
        app.command(name, cls=GroupedOptions, rich_help_panel=heading)(module.command)


@app.callback(invoke_without_command=True)
def about(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Find the merchant where card data was stolen, and screen detectors on simulated worlds.

    Try: cpc simulate dunning --out world && cpc detect world
    """
    if version or context.invoked_subcommand is None:
        print(f"cpc {cpc.__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    _exit_on_signals()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    stderr, sys.stderr = sys.stderr, Masking(sys.stderr)
    gc.set_threshold(200_000)  # most objects here are modules' and live on, so sweeping them often is wasted time
    atexit.register(gc.freeze)
    try:
        app(prog_name="cpc", windows_expand_args=False)  # cpc expands a glob itself, as one input
    except (CpcError, OSError, MemoryError) as error:
        print(f"Error: {_explained(error)}", file=stderr)
        sys.exit(2)


def _exit_on_signals() -> None:
    """An orderly exit removes the temporary files. A signal that is ignored, as under nohup, stays so."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def _explained(error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return CpcError("Out of memory. Narrow the input, or lower --threads.")
    if isinstance(error, OSError):
        return CpcError(
            f"{error.filename or 'A file'}: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        )
    return error
