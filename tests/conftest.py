import gc
import os

from hypothesis import HealthCheck, settings

# The imports and the compiler keep millions of objects, which each full collection walks.
gc.set_threshold(100_000)

# The same examples on every run. HYPOTHESIS_EXAMPLES raises their number for a long run.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", 25)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
