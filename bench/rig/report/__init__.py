"""What is published: the figures, the tables and the chart."""
