"""Put skills into an agent's folder, and upgrade them there."""
