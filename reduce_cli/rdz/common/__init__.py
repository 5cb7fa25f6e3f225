"""The structures that formats 1 and 2 share. A change to how any of them is read changes both formats."""
