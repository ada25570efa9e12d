"""What every trainer shares: a time budget, the gradient loop, and distributed training."""
