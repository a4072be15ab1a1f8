"""GARField: affinities that depend on a physical size, so that two points group at one size and part at another."""
