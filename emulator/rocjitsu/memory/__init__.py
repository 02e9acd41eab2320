"""GPU address spaces, and the host memory behind them."""
