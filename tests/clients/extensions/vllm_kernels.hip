// torch.ops.rocm_vllm: vLLM's own norm and rotary operators, launchers included.
#include <torch/csrc/stable/library.h>

#include "layernorm_kernels.hip"
#include "pos_encoding_kernels.hip"

// The stock wheel lacks this. rocjitsu's plugin runs everything on the null stream.
extern "C" AOTITorchError aoti_torch_get_current_cuda_stream(int32_t, void** stream) {
    *stream = nullptr;
    return AOTI_TORCH_SUCCESS;
}

STABLE_TORCH_LIBRARY(rocm_vllm, library) {
    library.def("rms_norm(Tensor! out, Tensor input, Tensor? weight, float epsilon) -> ()");
    library.def("fused_add_rms_norm(Tensor! input, Tensor! residual, Tensor? weight, float epsilon) -> ()");
    library.def(
        "rotary_embedding(Tensor positions, Tensor! query, Tensor!? key, int head_size, Tensor table,"
        " bool is_neox, int offset, bool inverse) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(rocm_vllm, CUDA, library) {
    library.impl("rms_norm", TORCH_BOX(&rms_norm));
    library.impl("fused_add_rms_norm", TORCH_BOX(&fused_add_rms_norm));
    library.impl("rotary_embedding", TORCH_BOX(&rotary_embedding));
}
