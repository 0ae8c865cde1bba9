"""What the networks share: batches, layers, graphs and the choice of hardware."""
