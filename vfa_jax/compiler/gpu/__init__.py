"""A function of one run, turned into one GPU kernel with a thread for each run."""
