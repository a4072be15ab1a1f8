"""What `bench doctor` looks at."""
