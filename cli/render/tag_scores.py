"""What the terminal and the report both say of a tag folder's scores."""

MEASURES = ("Recall@10", "NDCG@10", "Recall@20", "NDCG@20")
UNSCORED = "No user has tagged five resources, so none can be held out and there is no score."
