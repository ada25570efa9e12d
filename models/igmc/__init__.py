"""IGMC: Zhang and Chen, "Inductive Matrix Completion Based on Graph Neural Networks", 2020."""
