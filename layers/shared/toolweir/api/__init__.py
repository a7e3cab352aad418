"""HTTP only: routers, the error envelope and server-sent events."""
