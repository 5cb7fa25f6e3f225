"""Many sites and many nights: one plan for all of them, and the merge of their files."""
