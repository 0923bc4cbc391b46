"""Prove that a message comes from its From domain, by aligned DKIM or SPF."""
