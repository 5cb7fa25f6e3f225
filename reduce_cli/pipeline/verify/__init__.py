"""`reduce verify`: measures whether a reduced file trains as good a model as its original."""

from reduce_cli.pipeline.verify.inputs import attach_report
from reduce_cli.pipeline.verify.result import Verification
from reduce_cli.pipeline.verify.verification import verify_table

__all__ = ["Verification", "attach_report", "verify_table"]
