"""Device "cuda" on a stock PyTorch wheel, under `rocjitsu-run`."""
