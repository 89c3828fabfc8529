"""paddlelite.lite as programs use it. Recorded with Paddle Lite 2.12."""

import json
from pathlib import Path

import numpy as np
from paddlelite import lite

MODEL = Path(__file__).resolve().parents[1] / "models" / "cnn.nb"
ENUMS = "CLPrecisionType CLTuneMode DataLayoutType PowerMode PrecisionType TargetType"
PICTURE = np.random.RandomState(0).randn(1, 3, 8, 8).astype("float32")

seen = {}
for name in ENUMS.split():
    seen[name] = {key: int(value) for key, value in getattr(lite, name).__members__.items()}
seen["places"] = [lite.Place(t).is_valid() for t in (lite.TargetType.X86, lite.TargetType.Unk)]
seen["defaults"] = [lite.CxxConfig().threads(), int(lite.CxxConfig().power_mode())]

config = lite.MobileConfig()
config.set_model_from_file(str(MODEL))
predictor = lite.create_paddle_predictor(config)
seen["kind"] = type(predictor).__name__
seen["names"] = [predictor.get_input_names(), predictor.get_output_names()]
x = predictor.get_input(0)
x.resize(list(PICTURE.shape))
x.set_float_data(PICTURE.ravel().tolist())
predictor.run()
y = predictor.get_output(0)
seen["flat"] = [y.float_data(), y.shape(), y.lod(), int(y.precision()), int(y.target())]

config = lite.MobileConfig()
config.set_model_from_buffer(MODEL.read_bytes())
predictor = lite.create_paddle_predictor(config)
predictor.get_input_by_name(predictor.get_input_names()[0]).from_numpy(-PICTURE)
predictor.run()
seen["numpy"] = predictor.get_output_by_name(predictor.get_output_names()[0]).numpy()
print(json.dumps(seen, default=np.ndarray.tolist))
