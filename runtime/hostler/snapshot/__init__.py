"""The store: the cluster as the scheduler sees it, as objects and as columns, with forks."""
