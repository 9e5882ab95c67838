"""Settings of job arrays."""

from dellk.settings.base import Settings, setting


class LaunchSettings(Settings):
    slurm: bool = setting(False, "Submit a Slurm job array and wait for it, in place of running here.")
    num_threads: int = setting(0, "The cores for each task; 0 divides this machine's, or is 1 on Slurm.", high=4096)
    max_jobs_run: int = setting(0, "The limit on tasks at once; 0 fills the cores, or leaves it to Slurm.", high=1e6)
    mem: str = setting("", "Slurm: memory for each task, such as 4G.")
    time: str = setting("", "Slurm: time limit for each task, such as 1:00:00.")
    partition: str = setting("", "Slurm: the partition.")
    gpu: int = setting(0, "Slurm: GPUs for each task.", high=1024)
