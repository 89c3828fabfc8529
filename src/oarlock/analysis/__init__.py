"""Describe and compare models."""
