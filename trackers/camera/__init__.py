"""The camera over time: cuts, the lens, its motion and the floor."""
