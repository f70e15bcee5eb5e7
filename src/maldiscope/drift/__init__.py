"""Change over time: screening a collection for past shifts. Nothing here imports PyTorch until it trains."""
