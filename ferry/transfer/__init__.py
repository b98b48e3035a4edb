"""Learning the translators. Of the target, this package sees a `TargetView` and nothing else."""
