"""The program `transfer-cvx`, which `python -m transfer_cvx` also runs."""

import gc
import sys

from transfer_cvx.cli.main import main


def program() -> None:
    # Collecting among the libraries' objects, on import and at exit, is a seventh of a small fit.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    program()
