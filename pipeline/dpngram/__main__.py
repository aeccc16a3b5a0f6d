"""The `dpngram` entry point. It sets up streams and signal handlers before any third-party import."""

from dpngram.runtime.fork_server import allow_fork_server
from dpngram.runtime.interrupts import exit_on_interrupt
from dpngram.runtime.streams import guard_standard_streams


def main() -> None:
    with exit_on_interrupt(), allow_fork_server():
        guard_standard_streams()
        from dpngram import cli

        cli.main(prog_name="dpngram")


if __name__ == "__main__":
    main()
