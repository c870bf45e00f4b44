"""What each kind of workload does next, as pure functions. Loading and the controllers apply the result."""
