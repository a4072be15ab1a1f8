"""Runs spread over local processes or Slurm jobs, one job for each scene and stage."""
