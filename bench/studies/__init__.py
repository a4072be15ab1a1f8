"""Tables, ablations and sweeps declared as data; their statistics; published figures."""
