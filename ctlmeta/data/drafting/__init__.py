"""A first study file."""

from ctlmeta.data.drafting.draft import Draft, draft_study

__all__ = ["Draft", "draft_study"]
