"""The page that `serve` shows, and the reports that are the same page over embedded data."""
