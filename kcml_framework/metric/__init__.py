"""A learned metric: its file and exports, and the decisions and votes that are made with it."""
