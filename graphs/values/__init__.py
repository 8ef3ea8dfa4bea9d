"""What a cell stands for."""
