"""What toolkits' loggers and benchmarks ask about the machine. Recorded with Paddle 3.3.1."""

import json

import paddle

env = paddle.distributed.ParallelEnv()
names = "rank", "local_rank", "world_size", "nranks"
builds = "cuda", "rocm", "xpu", "ipu", "cinn"
results = {
    "process": {name: getattr(env, name) for name in names},
    "initialised": paddle.distributed.is_initialized(),
    "built with": {name: getattr(paddle, f"is_compiled_with_{name}")() for name in builds},
    "cudnn": [paddle.get_cudnn_version(), paddle.device.get_cudnn_version()],
    "devices": [paddle.device.get_available_device(), paddle.device.get_available_custom_device()],
    "commit": [type(x).__name__ for x in (paddle.__git_commit__, paddle.version.commit)],
}
print(json.dumps(results))
