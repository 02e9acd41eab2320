"""The model, the variables and the reference that the checks of vLLM share."""

import torch
from transformers import AutoModelForCausalLM

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
HUNG_AFTER_SECONDS = 1800
# Without these, vLLM reports its use and looks for a route to the internet.
LOOPBACK_ONLY = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


class Reference:
    """transformers on the CPU, in float32."""

    def __init__(self, model):
        self._model = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)

    @torch.no_grad()
    def logprobs(self, prompt, generated):
        """For each generated token, the log-probabilities from which it was chosen."""
        logits = self._model(torch.tensor([prompt + generated[:-1]])).logits[0]
        return logits[-len(generated) :].log_softmax(-1)

    def assert_greedy(self, prompt, generated):
        """Each token is the CPU's choice, by a margin that no rounding could close."""
        best = self.logprobs(prompt, generated).topk(2)
        assert generated == best.indices[:, 0].tolist()
        assert (best.values[:, 0] - best.values[:, 1]).min() > 1
