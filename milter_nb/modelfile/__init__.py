"""The model files that scoring maps. They hold hashed features and no mail text."""
