"""Run a job array on this machine."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from dellk.launch.job_array import JobArray
from dellk.parallel import granted_cores
from dellk.settings.launch import LaunchSettings


def run_locally(array: JobArray, settings: LaunchSettings) -> dict[int, str]:
    """The tasks that failed, each with what is known besides its log, which here is nothing."""
    cores = granted_cores()
    fitting = max(cores // (settings.num_threads or 1), 1)
    at_once = min(len(array.tasks), settings.max_jobs_run or fitting)
    threads = settings.num_threads or max(cores // at_once, 1)
    # Each task's process group is ended when its pipe closes: on an interrupt, and even if this process is killed.
    lifeline, held_end = os.pipe()
    script = f"(read -r -u {lifeline}; kill -TERM 0) >/dev/null 2>&1 &\ntrap 'kill $!' EXIT\n"
    script += array.script(str(threads)) + 'exit "$status"'

    def run_task(task: int) -> int:
        return subprocess.call(["bash", "-c", f"task={task}\n{script}"], pass_fds=[lifeline], process_group=0)

    pool = ThreadPoolExecutor(at_once)
    try:
        statuses = pool.map(run_task, array.tasks)
        return {task: "" for task, status in zip(array.tasks, statuses, strict=True) if status}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        os.close(held_end)
        pool.shutdown()
        os.close(lifeline)
