"""Code objects, bundles and kernel descriptors."""
