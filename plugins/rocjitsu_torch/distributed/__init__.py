"""`torch.distributed` for tensors of the device, under the names "nccl" and "gloo" alike."""
