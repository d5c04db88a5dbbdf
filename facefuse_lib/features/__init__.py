"""Feature extraction and selection: curvature, linear subspaces, LBP and AdaBoost."""
