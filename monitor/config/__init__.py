"""The data contract: YAML to frozen, validated settings."""
