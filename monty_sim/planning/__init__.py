"""From a config to its episodes, with their objects, poses and frames."""
