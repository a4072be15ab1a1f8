"""TreeGaussian (You et al., arXiv 2604.03309), reimplemented. Equation numbers are the paper's."""
