"""Config, plan, execute, store: the only layer that knows of devices, threads and disks."""
