"""The encode and pretrain stages."""
