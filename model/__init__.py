"""Networks, baselines, training, evaluation and recommending."""
