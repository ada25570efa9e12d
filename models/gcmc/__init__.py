"""GC-MC: van den Berg, Kipf and Welling, "Graph Convolutional Matrix Completion", 2017."""
