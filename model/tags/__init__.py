"""Tag communities as a recommender: fitting, evaluating and recommending."""
