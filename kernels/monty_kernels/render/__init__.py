"""Depth, colour and semantic id. A pinhole camera's rays share an origin, so rasterising hits exactly."""
