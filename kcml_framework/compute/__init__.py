"""Where the heavy work runs: compiled loops on the host, a PyTorch device, or a Dask cluster."""
