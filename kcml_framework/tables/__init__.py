"""Reading tables as people save them, and writing results back."""
