"""HTTP only: the Kubernetes protocol, Berth's own routes, and access."""
