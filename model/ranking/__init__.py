"""From a frozen model to ranked items: scoring and re-ranking."""
