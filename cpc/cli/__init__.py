"""The command line. Heavy libraries load only once a command runs."""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer

import cpc
from cpc.cli import calibrate, detect, profile, queue, replay, scenarios, screen, simulate
from cpc.errors import CpcError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (detect, queue, scenarios, simulate, screen, replay, profile, calibrate):
    app.command(module.__name__.rpartition(".")[2])(module.command)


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
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that temporary files are removed
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # most objects here are modules' and live on, so sweeping them often is wasted time
    atexit.register(gc.freeze)
    try:
        app(prog_name="cpc")
    except (CpcError, OSError, MemoryError) as error:
        print(f"Error: {CpcError(_cause(error))}", file=sys.stderr)
        sys.exit(2)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Narrow the input, or lower --threads."
    if isinstance(error, OSError):
        return (
            f"{error.filename or 'A file'}: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        )
    return str(error)
