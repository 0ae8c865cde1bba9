"""Models that need no training: popularity and nearest sessions."""
