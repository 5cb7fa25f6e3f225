"""Stratified/PCA, after Colmenares: fewer rows by stratified sampling, and fewer columns by PCA."""

from reduce_cli.methods.stratpca.downsampling import downsample_rows

__all__ = ["downsample_rows"]
