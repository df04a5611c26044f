"""A virtual machine with a real kubelet and containerd, and the images that it runs."""
