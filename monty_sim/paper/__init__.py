"""The experiments of "Thousand-Brains Systems", and their figures. docs/paper.md describes them."""
