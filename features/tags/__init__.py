"""The tag graph, its communities, and profiles of users and resources over them."""
