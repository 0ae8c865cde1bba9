"""A store on disk: its manifest, its tables and SQL over them."""
