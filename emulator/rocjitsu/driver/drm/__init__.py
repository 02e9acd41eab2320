"""The DRM render nodes, as Linux's `drivers/gpu/drm/amd/amdgpu` serves them."""
