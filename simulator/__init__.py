"""A synthetic video site with known ground truth."""
