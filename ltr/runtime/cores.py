"""How many cores this process may use."""

from joblib import cpu_count

CORES: int = cpu_count()  # within its affinity, and its container's quota
