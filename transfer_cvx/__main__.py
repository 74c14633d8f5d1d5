"""`python -m transfer_cvx` is the same as `transfer-cvx`."""

import sys

from transfer_cvx.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
