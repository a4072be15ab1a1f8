"""Training a network on labelled scans, and running it on others."""
