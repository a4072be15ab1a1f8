"""The interactive viewer. `session` holds its state, `page` puts that in a browser, and `private` guards the socket."""
