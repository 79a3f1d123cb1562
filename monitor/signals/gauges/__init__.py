"""The gauges and figures that signals build on."""
