"""The command line. Commands import what they need when they run, so `--help` answers at once."""

import atexit
import gc
import signal
import sys
import threading

import typer

from mscgl.base.errors import InputError, MscglError
from mscgl.base.terminal import printable
from mscgl.cli import answering, comparing, continual, importing, multitask, using

_YOUNG_OBJECTS = 20_000

app = typer.Typer(
    help="Continual learning on graphs whose nodes carry text and pictures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(continual.app)
app.add_typer(answering.app)
app.add_typer(using.app)
app.add_typer(comparing.app)
app.add_typer(importing.app, name="import")
app.add_typer(multitask.app, name="multitask")


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A fault in the input ends it with status 2, any other known failure with 1."""
    terminated = False
    if arguments is None:  # the process is ours. Else Python walks torch's objects again and again
        gc.set_threshold(_YOUNG_OBJECTS)
        atexit.register(gc.freeze)

    def terminate(*_: object) -> None:
        """SIGTERM ends a command as Ctrl-C does, but for the status."""
        nonlocal terminated
        if not terminated:
            terminated = True
            raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, terminate) if in_main_thread else None
    try:
        app(arguments, prog_name="mscgl")
    except (MscglError, OSError) as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
        if terminated:
            sys.exit(128 + signal.SIGTERM)
