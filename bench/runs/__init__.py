"""A run is method x dataset x protocol x seed; it leaves a record."""
