"""`dpngram review`."""

import signal
from typing import Any

import click


@click.command("review")
@click.argument("run")
@click.option(
    "--port", type=int, metavar="N", help="The port on 127.0.0.1.  [default: 8765, or any free one]"
)
@click.option(
    "--no-browser", "browser", flag_value=False, default=True, help="Only print the page's address."
)
def command(**options: Any) -> None:
    """Listen to the terms of RUN, label them and find more of each word, in a browser.

    Each change is saved in RUN at once. On a remote machine, forward the port: ssh -L 8765:127.0.0.1:8765 HOST.
    """
    from dpngram.discovery.reviewing import review

    # A signal is this command's normal end. The process's own handler would cut short the writing of the outputs.
    for signal_number in signal.Signals:
        is_stop_request = signal_number.name in ("SIGINT", "SIGTERM", "SIGHUP")  # Windows has no SIGHUP
        if is_stop_request and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, signal.default_int_handler)
    review(**options)
