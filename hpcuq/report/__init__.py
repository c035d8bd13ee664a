"""Figures and one page builder, from arrays."""

from hpcuq.report.page import Item, Listing, Picture, Section, Table, render

__all__ = ["Item", "Listing", "Picture", "Section", "Table", "render"]
