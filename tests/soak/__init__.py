"""Rollouts under faults, judged by a checker that uses none of the product's code."""
