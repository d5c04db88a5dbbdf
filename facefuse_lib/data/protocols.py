"""Evaluation protocols, which split a dataset into folds. Each takes `Dataset.by_subject()`."""

from collections.abc import Mapping, Sequence

from facefuse_lib.data.dataset import Fold

ScansBySubject = Mapping[str, Sequence[str]]


def rotating_folds(scans: ScansBySubject) -> tuple[Fold, ...]:
    """Build Gökberk and Akarun's cross-validation folds, as far as the scan counts allow.

    Each fold holds out one of a subject's first four scans for validation, and enrols the other
    three. The remaining scans are probes in every fold. With fewer than five scans, only the last
    is a probe, and one is held out only if two gallery scans remain.
    """
    pools = []
    probes: list[str] = []
    for names in scans.values():
        pool_size = min(4, max(1, len(names) - 1))
        pools.append(names[:pool_size])
        probes += names[pool_size:]
    fold_count = max((len(pool) for pool in pools if len(pool) > 2), default=1)
    validations = [
        [pool[index] for pool in pools if len(pool) > max(2, index)] for index in range(fold_count)
    ]
    return folds_from_turns([name for pool in pools for name in pool], validations, probes)


def folds_from_turns(
    pool: Sequence[str], validations: Sequence[Sequence[str]], probes: Sequence[str]
) -> tuple[Fold, ...]:
    """Build one fold per list of validation scans. The rest of `pool` is that fold's gallery."""
    folds = []
    for validation in validations:
        held_out = set(validation)
        gallery = tuple(name for name in pool if name not in held_out)
        folds.append(Fold(gallery, tuple(probes), tuple(validation)))
    return tuple(folds)


def single_gallery_fold(scans: ScansBySubject, training_people: int = 0) -> Fold:
    """Build a fold that enrols each subject's first scan, with the other scans as probes.

    The first `training_people` subjects are not enrolled: all their scans are for training.
    """
    subjects = list(scans.values())
    training = subjects[:training_people]
    enrolled = subjects[training_people:]
    return Fold(
        gallery=tuple(names[0] for names in enrolled),
        probes=tuple(name for names in enrolled for name in names[1:]),
        train=tuple(name for names in training for name in names),
    )
