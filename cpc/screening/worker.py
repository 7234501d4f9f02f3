"""The process in which trials run, so that a plug-in that hangs or runs out of memory takes nothing else with it."""

import os
import pickle
import sys
import threading
import time

import psutil


def serve() -> None:
    jobs, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a plug-in's prints must not mix with the replies
    threading.Thread(target=_leave_with_parent, args=(psutil.Process(int(sys.argv[1])),), daemon=True).start()
    sys.path[:] = pickle.load(jobs)  # a callable may live in any module that the caller can import
    from cpc.errors import CpcError
    from cpc.screening.trial import run_job

    def reply(kind: str, content: object) -> None:
        pickle.dump((kind, content), replies)
        replies.flush()

    while jobs.peek(1):
        try:
            for trial in run_job(pickle.load(jobs)):
                reply("trial" if trial else "started", trial)
        except CpcError as error:
            reply("refused", str(error))


def _leave_with_parent(parent: psutil.Process) -> None:
    while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    serve()
