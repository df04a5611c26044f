"""What is known of the cluster: objects, nodes, placements and running pods."""
