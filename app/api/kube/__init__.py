"""The Kubernetes protocol. Nothing here is special to one kind."""
