"""The Method protocol and the methods behind it."""
