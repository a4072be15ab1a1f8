"""LangSplat."""
