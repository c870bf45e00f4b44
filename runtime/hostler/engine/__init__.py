"""Running a profile's plugins over a snapshot: filtering, scoring and the cache. It does no I/O of its
own."""
