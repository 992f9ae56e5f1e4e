"""Run the real `ltr` command in a process that is killed, or runs out of disk, part-way."""

import multiprocessing
import os
import resource
import signal
import sys

# Forked from a server that has the libraries loaded, since importing them takes longer than the commands do.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["ltr.cli", "ltr.training.train", "mlflow.lightgbm", __name__])
_CHANGES = {"os.rename", "os.mkdir", "os.remove", "os.rmdir", "shutil.rmtree", "sqlite3.connect"}


def run_ltr(folder, *arguments, kill_at=None, largest_file=None):
    """Return the exit status and how many changes it began in `folder`. SIGKILL comes before change `kill_at`."""
    changes = _CONTEXT.Value("i", 0, lock=False)
    process = _CONTEXT.Process(target=_run, args=(str(folder), arguments, changes, kill_at, largest_file))
    process.start()
    process.join()
    return process.exitcode, changes.value


def _run(folder, arguments, changes, kill_at, largest_file):
    from ltr.cli import main

    def count(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and folder in str(details[0]):
            changes.value += 1
            if changes.value == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    if largest_file is not None:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.addaudithook(count)
    sys.argv = ["ltr", "-C", folder, *map(str, arguments)]
    try:
        main()
    except Exception:
        os._exit(70)  # a traceback, where the user should have had a message
