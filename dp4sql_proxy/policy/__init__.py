"""The policy file and the schema, as validated models; ownership."""
