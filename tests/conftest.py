import jax
from hypothesis import settings

jax.config.update("jax_num_cpu_devices", 4)

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
