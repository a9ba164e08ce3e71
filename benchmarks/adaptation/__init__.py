"""What `adapt` gains and costs, and what near matches do."""
