"""A Kubernetes API server, and the components that work on its objects."""
