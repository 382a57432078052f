from optuna_whale import GSWhaleSampler, WhaleSampler

__all__ = ["GSWhaleSampler", "WhaleSampler"]
