"""What the methods share: metrics with intervals, alignment, the species classifier, a training loop."""
