"""The `Cluster` protocol, with an implementation in memory and one for a Kubernetes API server."""
