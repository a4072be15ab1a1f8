"""What the datasets of scanned rooms have in common."""
