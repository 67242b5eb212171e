"""The `simgoal` command."""

import signal
import sys

from simgoal import _native

#: What the tasks of a Slurm job array run.
PROGRAM = [sys.executable, "-m", "simgoal"]


def main() -> int:
    # Python's own handler would hide from simgoal how the process was started.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_process(PROGRAM, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
