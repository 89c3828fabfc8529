"""Engines that generate tokens greedily, for images or for a text.

Each takes a list of questions and a number of tokens. It gives each one's new tokens.
A question is an image's path, or a prompt's tokens.
"""

import base64
import ctypes
import json
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

_SLOTS, _SLOT_TOKENS = 12, 1024


class OnOarlock:
    def __init__(self, folder, threads, precision):
        import oarlock
        from oarlock.model.model import token_facts
        from oarlock.pipeline.options import PipelineOptions
        from oarlock.pipeline.runners.plan import plan_stage

        model = oarlock.load(folder)
        self.predictor = model.compile(threads=threads, precision=precision)
        if token_facts(model).image_token:
            self.processor = plan_stage(model, PipelineOptions(), has_images=True).processor

    def inputs(self, questions):
        from PIL import Image

        if not isinstance(questions[0], str):
            return {"input_ids": np.array(questions)}
        images = (np.asarray(Image.open(path).convert("RGB")) for path in questions)
        return self.processor.feed([self.processor.question(rgb) for rgb in images])

    def __call__(self, questions, tokens):
        return self.predictor.run(self.inputs(questions) | {"max_new_tokens": tokens})[0].tolist()


class OnTransformers:
    def __init__(self, folder, threads, precision):
        import torch
        import transformers

        torch.set_num_threads(threads)
        self.torch, config = torch, transformers.AutoConfig.from_pretrained(folder)
        has_images = config.model_type == "paddleocr_vl"
        kind = getattr(transformers, config.architectures[0])
        self.model = kind.from_pretrained(folder, dtype=getattr(torch, precision))
        if has_images:
            tokenizer = transformers.PreTrainedTokenizerFast(
                tokenizer_file=f"{folder}/tokenizer.json",
                pad_token="<unk>",
                padding_side="left",
                extra_special_tokens={"image_token": "<|IMAGE_PLACEHOLDER|>"},
            )
            images = transformers.PaddleOCRVLImageProcessorPil.from_pretrained(folder)
            template = Path(folder, "chat_template.jinja").read_text("utf-8")
            self.processor = transformers.PaddleOCRVLProcessor(images, tokenizer, template)

    def inputs(self, questions):
        from PIL import Image

        if not isinstance(questions[0], str):
            return {"input_ids": self.torch.tensor(questions)}
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "OCR:"}]}
        text = self.processor.apply_chat_template([turn], add_generation_prompt=True)
        images = [Image.open(path).convert("RGB") for path in questions]
        return self.processor(images, [text] * len(images), padding=True, return_tensors="pt")

    def __call__(self, questions, tokens):
        inputs = self.inputs(questions)
        whole = self.model.generate(
            **inputs, max_new_tokens=tokens, do_sample=False, use_cache=True
        )
        return whole[:, inputs["input_ids"].shape[1] :].tolist()


class OnLlamaCpp:
    """Its server, on loopback, which decodes the questions together."""

    def __init__(self, folder, threads, server):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        command = [
            server,
            "--offline",
            "--host",
            "127.0.0.1",
            "--port",
            self.port,
            "--cache-ram",
            0,
        ]
        command += ["-m", f"{folder}/model.gguf", "-t", threads, "-tb", threads]
        command += ["-np", _SLOTS, "-c", _SLOTS * _SLOT_TOKENS]
        if Path(folder, "mmproj.gguf").exists():
            command += ["--mmproj", f"{folder}/mmproj.gguf"]
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            preexec_fn=lambda: ctypes.CDLL(None).prctl(1, signal.SIGKILL),  # It ends with this one.
        )
        while self.process.poll() is None:
            with suppress(OSError):
                self.marker = self._post("props").get("media_marker")
                return
            time.sleep(0.1)
        raise RuntimeError("llama-server did not start")

    def _post(self, route, body=None):
        request = Request(
            f"http://127.0.0.1:{self.port}/{route}", body and json.dumps(body).encode()
        )
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def __call__(self, questions, tokens):
        def ask(prompt):
            if isinstance(prompt, str):
                image = base64.b64encode(Path(prompt).read_bytes()).decode()
                text = f"User: {self.marker}OCR:\nAssistant:\n"
                prompt = {"prompt_string": text, "multimodal_data": [image]}
            settings = {"temperature": 0, "top_k": 1, "cache_prompt": False, "return_tokens": True}
            return self._post("completion", {"prompt": prompt, "n_predict": tokens, **settings})

        with ThreadPoolExecutor(len(questions)) as pool:
            return [reply["tokens"] for reply in pool.map(ask, questions)]


GENERATORS = {"oarlock": OnOarlock, "transformers": OnTransformers, "llama.cpp": OnLlamaCpp}
