"""From the files of a search to an adapter, with its scores on held-out queries."""
