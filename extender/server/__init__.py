"""HTTP only: the routes, the wire format, TLS, and starting and stopping."""
