"""Training-free lifting: each Gaussian gets the mean embedding of the masks that it is drawn into."""
