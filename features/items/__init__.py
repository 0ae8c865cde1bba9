"""What is known of an item besides its clicks: price levels and other side features."""
