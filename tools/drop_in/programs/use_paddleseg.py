"""PaddleSeg's deployment, on PP-LiteSeg with seeded weights.

Its deploy/python/infer.py is not in the package. This makes that script's calls, on the
package's own settings, transforms, logger and palette.
"""

import numpy as np
from paddle.inference import Config, create_predictor
from paddleseg.deploy.infer import DeployConfig
from paddleseg.utils import get_image_list, logger
from paddleseg.utils.visualize import get_pseudo_color_map

from common import images, laid_out, save, write_settings

folder = laid_out("architectures/ppliteseg-pdmodel")
steps = [{"type": "Resize", "target_size": [160, 128]}, {"type": "Normalize"}]
deploy = {"model": "model.pdmodel", "params": "model.pdiparams", "transforms": steps}
settings = DeployConfig(write_settings(folder / "deploy.yaml", {"Deploy": deploy}))

config = Config(settings.model, settings.params)
config.enable_memory_optim()
config.switch_ir_optim(True)
logger.info("Use CPU")
config.disable_gpu()
config.set_cpu_math_library_num_threads(10)
predictor = create_predictor(config)
source = predictor.get_input_handle(predictor.get_input_names()[0])
result = predictor.get_output_handle(predictor.get_output_names()[0])

paths = sorted(get_image_list(images())[0])
batch = np.array([settings.transforms({"img": path})["img"] for path in paths])
source.reshape(batch.shape)
source.copy_from_cpu(batch)
predictor.run()
logits = result.copy_to_cpu()
masks = [np.array(get_pseudo_color_map(labels)) for labels in logits.argmax(1)]
save(logits=logits[..., ::32, ::32], masks=np.array(masks)[..., ::8, ::8])
