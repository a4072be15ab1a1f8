"""All that uses the truth on purpose."""
