"""The ways in which one proxy is measured for one turn."""
