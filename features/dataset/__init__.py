"""Sessions as arrays, cut in time, and the targets to predict from them."""
