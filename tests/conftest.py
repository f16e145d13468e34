import os

from hypothesis import HealthCheck, settings

# HYPOTHESIS_EXAMPLES=5000 asks for a long run with fresh seeds.
EXAMPLES = int(os.environ.get("HYPOTHESIS_EXAMPLES", "0"))
settings.register_profile(
    "topn",
    max_examples=EXAMPLES or 25,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("topn")
