"""What the motion capture lacks: postures, straight limbs, and what rests on the ground."""
