"""Run folders, and the tables and pages made from them."""
