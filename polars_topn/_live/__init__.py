"""Runs a query batch by batch. Python plans the query as a graph, and Rust runs the graph."""
