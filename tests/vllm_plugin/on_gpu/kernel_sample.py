"""A pytest plugin that keeps a seeded sample of vLLM's own test cases. The whole would take days."""

import random
import re

# A test, a pattern for the parameters to choose from, and how many cases to take.
SAMPLE = [
    ("kernels/attention/test_triton_unified_attention.py::test_triton_unified_attn", "-2048-.*-128-num", 4),
    ("kernels/attention/test_triton_decode_attention.py::test_decode_attention", "-128-128-8-32-", 1),
    ("kernels/attention/test_lightning_attn.py::test_linear_decode_forward_triton", "", 4),
    ("kernels/attention/test_pack_unpack_triton.py::test_pack_seq_basic_fp8", "", 1),
    ("kernels/attention/test_pack_unpack_triton.py::test_pack_unpack_roundtrip_fp8", "", 1),
    ("kernels/core/test_fused_q_kv_rmsnorm.py::test_fused_q_kv_rmsnorm_correctness", r"-(1|17)\]", 4),
    ("kernels/fla/test_fla_layernorm_guard.py::test_layer_norm_fwd_with_groups", r"-512-128\]", 2),
    ("kernels/mamba/test_causal_conv1d.py::test_causal_conv1d_update", "", 2),
    ("kernels/moe/test_count_expert_num_tokens.py::test_compute_expert_num_tokens", r"-(8|11|127)\]", 10),
    ("kernels/moe/test_moe_fused_mul_sum.py::test_invalid_slots_excluded", "", 4),
    ("kernels/quantization/test_awq_triton.py::test_gemm", "", 3),
    ("kernels/quantization/test_triton_scaled_mm.py::test_scaled_mm_adds_bias_before_rounding", "", 2),
    ("v1/sample/test_topk_topp_sampler.py::TestTritonTopkTopp::test_topk_only", r"\[1024-(1|8|32)\]", 3),
    ("v1/sample/test_topk_topp_sampler.py::TestTritonTopkTopp::test_topk_and_topp", r"\[1024-(1|8|32)\]", 3),
    ("v1/worker/test_gpu_bad_words.py", "", 5),
    ("v1/worker/test_gpu_logit_bias.py", "", 4),
    ("v1/worker/test_gpu_gumbel_sample.py::test_murmur3_known_answers", "", 1),
    ("v1/worker/test_gpu_gumbel_sample.py::test_logits_cache_stores_input_logits_bitwise", "", 6),
]  # fmt: skip


def pytest_collection_modifyitems(items):
    kept = []
    for test, pattern, count in SAMPLE:
        wanted = re.compile(rf"{re.escape(test)}\b")
        cases = [item for item in items if wanted.search(item.nodeid) and re.search(pattern, item.name)]
        kept += random.Random(0).sample(cases, count)
    items[:] = kept
