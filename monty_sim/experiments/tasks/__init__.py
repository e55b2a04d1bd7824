"""What the runner does with episodes: collect, pretrain, evaluate, or learn without labels."""
